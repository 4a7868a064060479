import re
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
TOPICS = ("linear", "loadings", "designs", "inference", "comparison", "saving", "validation")
PAGES = ["README.md", *(f"docs/{name}.md" for name in TOPICS)]

matplotlib.use("Agg")


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), flags=re.DOTALL)
    assert examples
    for example in examples:
        exec(example, {})
    plt.close("all")


def test_links_lead_to_pages():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\(([\w/]+\.md)", page.read_text()):
            assert (page.parent / target).is_file(), f"{page.name} links to {target}"
