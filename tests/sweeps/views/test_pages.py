"""The report, the map page and the explorer, in a real browser that has no network access."""

import importlib
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import sweeps
from sweeps.views.interactive.maps import render_map_page
from tests.support.browser import launch_browser, locate_map_point, start_server, wait_for_curve
from tests.support.studies import make_small_study

MARKUP = "<img src=x onerror=document.title='hacked'>$$x$$</script>"
LOCAL_URL_PREFIXES = ("file:", "data:", "blob:", "http://127.0.0.1:")
STUDY = make_small_study(
    "filters.fast.mu={log=[0.01,0.4],num=6}",
    "mixtures.mix.mu={log=[0.01,3],num=5}",
    "signal.snr_db={along='room',values=[5,15]}",
    axes={"room": [MARKUP, "hall"]},
)


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if executable is None:
        pytest.skip("the browser tests need Chromium on the PATH")
    with sync_playwright() as playwright:
        yield launch_browser(playwright, executable)


@pytest.fixture
def page(browser):
    """A page that must request nothing remote, raise no script error, and render no label as HTML."""
    page = browser.new_page(viewport={"width": 1600, "height": 900})
    urls = []
    errors = []
    page.on("request", lambda request: urls.append(request.url))
    page.on("pageerror", lambda error: errors.append(str(error)))
    yield page
    assert [url for url in urls if not url.startswith(LOCAL_URL_PREFIXES)] == []
    assert errors == []
    assert page.title() != "hacked"
    assert page.locator("img[src=x]").count() == 0
    page.close()


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("pages")
    sweeps.run(STUDY, directory)
    return directory


def test_report_shows_study_figures_map_and_comparison(tmp_path, page, run_command, output_directory):
    assert run_command("report", output_directory, "-o", "report.html").returncode == 0
    page.goto((tmp_path / "report.html").as_uri())
    study = page.locator("details pre").first
    expect(study).to_be_hidden()
    page.get_by_text("The study file").click()
    expect(study).to_contain_text(MARKUP)
    page.get_by_role("link", name="Comparison").click()
    expect(page.get_by_text("median RMS gap")).to_be_in_viewport()
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 500)") == [True, True]
    page.mouse.move(*locate_map_point(page, 0.4, 3))
    expect(page.locator(".bk-tooltip-content")).to_contain_text("p_diverged: 1")
    page.screenshot(path=tmp_path / "report.png", full_page=True)


def test_map_page_shows_markup_in_a_label_as_text(tmp_path, page, run_command, output_directory):
    options = ["--x", "room", "--y", "mix_mu", "--at", "fast_mu=0.01:0.03"]
    assert run_command("map", output_directory, *options, "-o", "map.html").returncode == 0
    page.goto((tmp_path / "map.html").as_uri())
    page.mouse.move(*locate_map_point(page, 0, 0.01))
    expect(page.locator(".bk-tooltip-content")).to_contain_text(MARKUP)
    page.screenshot(path=tmp_path / "map.png")


def test_map_page_links_no_script_after_the_explorer_is_imported(grid_cube):
    importlib.import_module("sweeps.views.interactive.explorer")  # Panel and HoloViews register Bokeh extensions.
    html = render_map_page(sweeps.stability_map(grid_cube, "fast_mu", "mix_mu"))
    assert "<script src=" not in html


def test_explorer_follows_clicks_menus_and_new_cubes(tmp_path, page):
    emse = sweeps.run(STUDY, tmp_path / "out")["mixtures/mix"].emse
    other_cube = sweeps.run(make_small_study(), tmp_path / "other")
    with start_server(tmp_path / "out", tmp_path / "other") as url:
        page.goto(url)
        page.mouse.click(*locate_map_point(page, 0.011, 0.009))
        wait_for_curve(page, emse[0, 0, 0])
        page.get_by_label("room").select_option("hall")
        wait_for_curve(page, emse[1, 0, 0])
        # Both points are located first, so that the clicks are as close in time as a double click.
        for point in [locate_map_point(page, 0.09, 0.009), locate_map_point(page, 0.09, 0.04)]:
            page.mouse.click(*point)
        wait_for_curve(page, emse[1, 3, 1])
        page.screenshot(path=tmp_path / "explorer.png")

        extended_cube = sweeps.run(sweeps.Study.load(STUDY, ["trials=150"]), tmp_path / "out")
        wait_for_curve(page, extended_cube["mixtures/mix"].emse[1, 3, 1])
        page.get_by_label("group").select_option("slow")
        wait_for_curve(page, extended_cube["filters/slow"].emse[1])
        page.get_by_label("cube").select_option(str(tmp_path / "other"))
        wait_for_curve(page, other_cube["filters/slow"].emse)
