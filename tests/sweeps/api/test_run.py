"""`sweeps.run` on studies that name sample files."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

import sweeps
from tests.support.cubes import assert_same_cube
from tests.support.reference import SYSTEM
from tests.support.studies import make_small_study


def test_run_stores_the_contents_of_the_files_that_the_study_names(recordings, run_study):
    far, _ = recordings
    Path("inputs").mkdir()
    np.savetxt("inputs/a.txt", SYSTEM)
    soundfile.write("inputs/b.wav", np.array(SYSTEM[::-1]), 8000, "DOUBLE")
    shutil.move("far.wav", "inputs")
    study_text = make_small_study().to_toml().replace('"lms"', '"LMS"')
    Path("inputs/mine.toml").write_text(study_text, encoding="utf-8-sig", newline="\r\n")
    study = sweeps.Study.load("inputs/mine.toml", ["signal.system=[a.txt,b.wav]", "signal.input=far.wav"])
    cube = sweeps.run(study, "out")
    assert cube["mixtures/mix"].system.values.tolist() == ["a.txt", "b.wav"]
    assert str(SYSTEM[3]) in cube.attrs["study"]

    shutil.rmtree("inputs")
    assert_same_cube(run_study("out/study.toml"), cube, rtol=0)
    array_study = sweeps.Study.load(make_small_study(), {"signal.system": [SYSTEM, SYSTEM[::-1]], "signal.input": far})
    assert_same_cube(run_study(array_study), cube)
    sweeps.run(make_small_study(), "out")
    assert sweeps.prune("out") > far.nbytes


@pytest.mark.usefixtures("recordings")
def test_study_with_a_recording_of_the_wrong_rate_or_length_is_rejected():
    soundfile.write("room.wav", np.array(SYSTEM), 16000, "FLOAT")
    with pytest.raises(sweeps.InputError, match=r"16000 Hz.*rate = 8000"):
        make_small_study("signal.system=room.wav", "signal.input=far.wav")
    with pytest.raises(sweeps.InputError, match="fewer than the 50,000 steps"):
        make_small_study("signal.noise=far.wav", "steps=50000")
