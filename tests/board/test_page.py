import json
import re
from pathlib import Path

import pytest

from tests.helpers import Colour, write_model
from uaers_bench import UaersError, evaluate, generate, leaderboard
from uaers_bench.core.results import Result


@pytest.fixture
def sets(toy):
    return [generate("fgsm-linf", surrogate=Colour(), dataset="toy", epsilon=e).name for e in ("1/255", "1std")]


def save(name, sets, output="x.mean((2, 3))"):
    write_model(f"submissions/{name}/model.py", name, output)
    return Path(evaluate(name, dataset="toy", sets=sets, save=True).saved_to)


def boards():
    page = Path(leaderboard().page).read_text(encoding="utf-8")
    row = r'<td>(\d+)</td>\s*<th[^>]*>(\S+)[\s\S]*?class="headline">([\d.]+)'
    return [re.findall(row, table) for table in page.split("<tbody>")[1:]]


def test_each_recipe_has_a_board_ranked_by_adversarial_accuracy(sets):
    save("always_red", sets, "x.mean((2, 3)) * torch.tensor([1, 0, 0])")
    save("right", sets)
    save("twin", sets[:1])
    assert sorted(boards(), key=len, reverse=True) == [
        [("1", "right", "100.0"), ("1", "twin", "100.0"), ("3", "always_red", "33.3")],
        [("1", "always_red", "33.3"), ("2", "right", "0.0")],
    ]


def test_saving_another_set_adds_to_the_file_which_names_no_image(sets):
    save("mine", sets[:1])
    path = save("mine", sets[1:])
    assert {each.name for each in Result.read(path).sets} == set(sets)
    assert "red15" not in path.read_text()


def test_a_changed_models_old_result_is_set_aside_whole(sets, home):
    old = save("mine", sets).read_bytes()
    assert len(Result.read(save("mine", sets[:1], "-x.mean((2, 3))")).sets) == 1
    assert [path.read_bytes() for path in home.glob("replaced/*")] == [old]


@pytest.mark.parametrize("part", [{"limit": 3}, {"only": ["red15"]}, {"split": "val"}])
def test_only_the_whole_test_split_is_saved(part):
    with pytest.raises(UaersError, match="whole test split"):
        evaluate(Colour(), dataset="toy", save=True, **part)


def test_text_stays_text_and_nothing_is_loaded_from_elsewhere(sets):
    path = save("mine", sets)
    path.write_text(path.read_text().replace('"toy"', '"<script>alert(1)</script>"'))
    page = Path(leaderboard().page).read_text(encoding="utf-8")
    assert "&lt;script&gt;alert(1)" in page
    assert not re.search(r"<script|src=.http|@import|url\(", page)


@pytest.mark.parametrize(
    ("clean", "cause"), [("0 1", "2 values for 24"), ("7 " * 24, "does not have"), ("x", "integer")]
)
def test_a_broken_result_is_named(sets, clean, cause):
    path = save("mine", sets)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"clean": clean}))
    with pytest.raises(UaersError, match=rf"toy.json is not valid[\s\S]*{cause}"):
        leaderboard()


def test_an_empty_board_says_how_to_fill_it_and_a_foreign_page_is_kept():
    assert "--save" in Path(leaderboard().page).read_text(encoding="utf-8")
    Path("index.html").write_text("my home page")
    with pytest.raises(UaersError, match="not written by uaers-bench"):
        leaderboard(out=".")
    assert Path("index.html").read_text() == "my home page"
