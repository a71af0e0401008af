import re
from pathlib import Path


def test_the_demo_shows_a_real_drop_and_says_that_it_is_synthetic(finished_demo):
    _, demo = finished_demo
    assert [each.recipe.split()[0] for each in demo.sets] == ["mixcut", "mixup"]
    assert len(demo.evaluations) == 2
    for evaluation in demo.evaluations:
        assert evaluation.synthetic
        assert evaluation.clean.oa > 90
        assert max(each.oa_gap for each in evaluation.sets) < -30

    page = Path(demo.page).read_text(encoding="utf-8")
    assert all("synthetic" in heading for heading in re.findall(r"<h[12].*?</h[12]>", page, re.DOTALL))
    pictures = re.findall(r'<img src="([^"]+)"', page)
    assert len(pictures) == 40
    assert all((Path(demo.page).parent / file).is_file() and "synthetic" in file for file in pictures)
