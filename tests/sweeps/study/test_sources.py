"""Reading study files and bundled studies."""

import pytest

import sweeps
from sweeps.study import sources


def test_load_syntax_error_quotes_its_line(tmp_path):
    (tmp_path / "pasted.toml").write_text("trials = 5\nsteps =\N{NO-BREAK SPACE}9\n", encoding="utf-8")
    with pytest.raises(sweeps.InputError, match=r"line 2.*steps =\\xa09"):
        sweeps.Study.load(tmp_path / "pasted.toml")


def test_load_file_with_bom_crlf_and_uppercase_rule_is_accepted(tmp_path):
    text = sources.read_bundled_study("fig2").replace('"lms"', '"LMS"').replace("\n", "\r\n")
    (tmp_path / "mine.toml").write_text(text, encoding="utf-8-sig", newline="")
    study = sweeps.Study.load(tmp_path / "mine.toml")
    assert study.name == "mine"
    assert study.grid.filters["fast"].parameters["rule"].item() == "lms"


@pytest.mark.parametrize("name", [*sources.list_bundled_studies(), sources.TEMPLATE])
def test_bundled_study_when_run_computes_every_cell(tmp_path, run_study, name):
    (tmp_path / "copy.toml").write_text(sources.read_bundled_study(name))
    overrides = ["trials=32"]
    if name != "echo":
        overrides.append("steps=50")
    cube = run_study(sweeps.Study.load(tmp_path / "copy.toml", overrides))
    assert all(cube[path].computed.all() for path in cube.attrs["groups"])
