"""The explorer gets its cubes from a loader, and needs no browser to do so."""

import panel as pn
import pytest

import sweeps
from sweeps.views.interactive.explorer import Explorer


class StubLoader:
    names = ("study",)

    def __init__(self):
        self.cube = None
        self.load_count = 0

    def read_version(self, name):
        return id(self.cube)

    def load(self, name):
        self.load_count += 1
        if self.cube is None:
            raise sweeps.InputError("no cube yet")
        return self.cube


def test_explorer_loads_a_cube_only_when_its_version_changes(small_cube):
    loader = StubLoader()
    explorer = Explorer(loader)
    status_pane = explorer.page.select(pn.pane.Str)[0]
    explorer.poll()
    assert (status_pane.object, loader.load_count) == ("no cube yet", 1)

    loader.cube = small_cube
    explorer.poll()
    explorer.refresh()
    assert (status_pane.object, loader.load_count) == ("study: 100 trials, 200 steps", 2)


def test_serve_without_a_path_to_watch_is_rejected(small_cube, tmp_path):
    with pytest.raises(sweeps.InputError, match="give their paths"):
        sweeps.serve(small_cube)
    with pytest.raises(sweeps.InputError, match="no cube"):
        sweeps.serve(tmp_path / "missing")
