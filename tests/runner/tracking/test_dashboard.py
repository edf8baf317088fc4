"""The pages of `task=ui`, in Chromium at 1440 by 900."""

import re
import shutil
import subprocess

import pytest

from runner.tracking import dashboard
from runner.tracking.config import TrackingConfig
from runner.tracking.tracker import Tracker
from tests.conftest import run_in
from tests.runner.tracking.helpers import DEADLINE, TRAIN, next_line, running, unused_port, write_reviews

pytestmark = pytest.mark.slow
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
LONG_COMMAND = ["run", *(f"model.nodes.node_{number}.size={number}" for number in range(12))]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A sweep, the page at the link that its printed command gives, and that link."""
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    write_reviews(folder := tmp_path_factory.mktemp("project"))
    axes = ("optimizer.lr=0.0001,0.02", "model.nodes.rnn.cell=lstm,gru")
    sweep = run_in(folder, "-m", *TRAIN, "trainer.epochs=3", *axes)
    assert sweep.status == 0, sweep.output
    words = re.search("Compare the runs: run (.*)", sweep.output)[1].split()
    command = ["-m", "runner", *words, f"ui.port={(port := unused_port())}"]
    with running(command, folder, stdout=subprocess.PIPE) as ui, playwright.sync_playwright() as driver:
        while not (link := re.search(r"http://127\.0\.0\.1\S+", next_line(ui))):
            pass
        browser = driver.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.set_default_timeout(DEADLINE * 1000)
        page.route("**/assistant/**", lambda route: route.abort())  # MLflow's chat panel looks for model servers
        yield folder, sweep, page, link[0]
        ui.terminate()
        assert ui.wait(DEADLINE) == 0
    assert not dashboard.answers(port), "the server outlived task=ui"


def open_run(page, link, run_id, tab=""):
    page.goto(f"{link.partition('?')[0]}/{run_id}{tab}?workflowType=machine_learning")


def test_the_link_shows_the_swept_keys_and_the_score_sorted_and_comparing_plots_them(site):
    _, sweep, page, link = site
    page.goto(link)
    for heading in ("optimizer.lr", "model.nodes.rnn.cell", "best/valid/"):
        page.get_by_role("columnheader", name=heading).first.wait_for()
    names = page.get_by_role("link", name="optimizer.lr=")
    names.nth(3).wait_for()
    shown = [name.inner_text() for name in sorted(names.all(), key=lambda name: name.bounding_box()["y"])]
    scores = {row["config"]: row["mean"] for row in sweep.result["ranking"]}
    assert [scores[name] for name in shown] == list(scores.values())
    assert page.get_by_text("5 matching runs").is_visible() and page.get_by_role("link", name="summary").is_visible()
    assert page.get_by_role("link", name="Model registry").is_visible()  # only the training view has it

    page.locator(".ag-header-select-all input").first.click()
    page.get_by_role("button", name="Compare").click()
    titles = page.locator(".parcoords .axis-title")
    titles.first.wait_for(state="attached")
    *keys, metric = titles.all_text_contents()
    assert keys == ["model.nodes.rnn.cell", "optimizer.lr"] and metric.startswith("best/valid/")


def test_a_job_shows_its_curves_and_pictures_and_the_summary_its_report(site):
    _, sweep, page, link = site
    page.goto(link)
    page.get_by_role("link", name="optimizer.lr=").first.click()
    page.get_by_text("reviews.csv (").wait_for()
    page.get_by_role("tab", name="Model metrics").click()
    page.get_by_placeholder("Search metric charts").fill("^valid/loss")
    chart = page.get_by_test_id("experiment-view-compare-runs-card").filter(has_text="valid/loss")
    chart.locator(".scatterlayer path.js-line").first.wait_for(state="attached")
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("graph.svg").first.click()
    page.wait_for_function("document.querySelector('img[alt^=graph]')?.naturalWidth > 0")
    open_run(page, link, sweep.result["run_id"], "/artifacts/report.html")
    report = page.frame_locator("iframe").first
    report.get_by_text(f"The winner is {sweep.result['ranking'][0]['config']}").wait_for()
    assert report.get_by_alt_text("Curves").evaluate("image => image.decode().then(() => image.naturalWidth)") > 0


@pytest.mark.parametrize(
    "status, cause, text",
    [
        ("failed", f"can't read <b>a_b_c</b> *[x](y)* `z` $1 & $2: {'because ' * 40}so.", None),
        ("interrupted", None, "run resume=outputs/2026-01-01/00-00-00"),
    ],
    ids=["failed", "interrupted"],
)
def test_the_overview_says_what_happened_without_scrolling_sideways(site, status, cause, text):
    folder, _, page, link = site
    config = TrackingConfig(uri=f"sqlite:///{folder}/mlflow.db")
    tracker = Tracker.start(config, folder / status, "name", "classify_text", resume=text)
    tracker.provenance(LONG_COMMAND, None)
    tracker.finish(status, cause)
    open_run(page, link, tracker.run_id)
    for wanted in (cause or text, " ".join(LONG_COMMAND)):
        paragraph = page.locator("p", has_text=wanted)
        box = paragraph.bounding_box()
        assert box["x"] + box["width"] <= 1440
        assert paragraph.evaluate("p => p.scrollWidth <= p.clientWidth")
