import pytest

import mlmodelscope

RECIPE = "name: Own\nversion: 1.0.0\nrecipe:\n  adapter: own\n  python: '3.11'\n  packages: [numpy]\n"


@pytest.mark.parametrize(
    ("addition", "words"),
    [("  without: [--index-url=x]\n", "--index-url"), ("adapter_code: |\n  def (\n", "does not compile")],
)
def test_mistakes_in_a_recipe_are_found_before_it_is_built(tmp_path, addition, words):
    (tmp_path / "own.yml").write_text(RECIPE + addition)
    [validation] = mlmodelscope.validate([tmp_path / "own.yml"])
    [finding] = validation.findings
    assert finding.level == "error"
    assert words in finding.message
