"""A Hugging Face Hub on loopback, with as much of its API as the real clients use."""

import base64
import hashlib
import json
import re
from urllib.parse import unquote, urlsplit

from tests.helpers import Handler, Server


class Hub(Server):
    def __init__(self):
        super().__init__(HubHandler)
        self.commits, self.heads, self.private = {}, {}, {}
        self.trouble = lambda method, path: None  # May return a status, or "cut".

    def commit(self, repo, files):
        sha = hashlib.sha1(str(len(self.commits)).encode()).hexdigest()
        self.commits[sha] = self.commits.get(self.heads.get(repo), {}) | files
        self.heads[repo] = sha
        self.private.setdefault(repo, False)
        return sha

    def head(self, repo):
        return self.commits[self.heads[repo]]


class HubHandler(Handler):
    def do_GET(self):  # noqa: N802
        hub, path = self.server, unquote(urlsplit(self.path).path)
        hub.requests.append((self.command, path))
        trouble = hub.trouble(self.command, path)
        if isinstance(trouble, int):
            return self.answer(trouble, b"{}", {"Retry-After": "0"})
        match = re.fullmatch(r"(?:/api)?/datasets/([^/]+/[^/]+)(?:/(\w+)/([^/]+)/?(.*))?", path)
        if not match or match[1] not in hub.heads:
            return self.answer(404, b"{}", {"X-Error-Code": "RepoNotFound"})
        repo, action, revision, name = match.groups()
        sha = hub.heads[repo] if revision in (None, "main") else revision
        if sha not in hub.commits:
            return self.answer(404, b"{}", {"X-Error-Code": "RevisionNotFound"})
        files = hub.commits[sha]
        if action == "tree":
            return self.json(self.tree(files, name, recursive="recursive=true" in self.path.lower()))
        if action != "resolve":
            siblings = [{"rfilename": name} for name in files]
            return self.json({"id": repo, "sha": sha, "private": hub.private[repo], "siblings": siblings})
        if name not in files:
            return self.answer(404, b"", {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": sha})
        headers = {"ETag": f'"{hashlib.sha1(files[name]).hexdigest()}"', "X-Repo-Commit": sha}
        return self.send_part(files[name], headers, cut=trouble == "cut")

    do_HEAD = do_GET  # noqa: N815

    @staticmethod
    def tree(files, folder, recursive):
        entries = {}
        for name, data in files.items():
            if not folder or name.startswith(f"{folder}/"):
                depth = len(folder.split("/")) + 1 if folder else 1
                path = name if recursive else "/".join(name.split("/")[:depth])
                kind = "file" if path == name else "directory"
                entries[path] = {"type": kind, "path": path, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
        return list(entries.values())

    def do_POST(self):  # noqa: N802
        hub, path = self.server, urlsplit(self.path).path
        body = self.rfile.read(int(self.headers["Content-Length"]))
        hub.requests.append(("POST", path))
        if trouble := hub.trouble("POST", path):
            return self.answer(trouble, b"{}")
        if path == "/api/repos/create":
            asked = json.loads(body)
            repo = f"{asked['organization']}/{asked['name']}"
            if repo not in hub.heads:
                hub.private[repo] = asked.get("private") or asked.get("visibility") == "private"
                hub.commit(repo, {".gitattributes": b""})
            return self.json({"url": f"{hub.url}/datasets/{repo}"})
        if "/preupload/" in path:
            modes = [
                {"path": f["path"], "uploadMode": "regular", "shouldIgnore": False} for f in json.loads(body)["files"]
            ]
            return self.json({"files": modes})
        if "/commit/" not in path:
            return self.json({})
        repo, (header, *lines) = "/".join(path.split("/")[3:5]), map(json.loads, body.splitlines())
        if header["value"].get("parentCommit") != hub.heads[repo]:
            return self.answer(412, b"{}")
        sha = hub.commit(repo, {line["value"]["path"]: base64.b64decode(line["value"]["content"]) for line in lines})
        return self.json({"commitOid": sha, "commitUrl": f"{hub.url}/datasets/{repo}/commit/{sha}"})

    def json(self, value):
        self.answer(200, json.dumps(value).encode(), {"Content-Type": "application/json"})
