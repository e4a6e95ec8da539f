"""Progress bars, and the pages and plots of a result, a policy and an estimator."""

import io
import pickle
import sys
import threading
from html.parser import HTMLParser
from types import SimpleNamespace

import pandas as pd
import pytest
from matplotlib.figure import Figure
from rich.console import Console
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from cwcf_ray import CostlyFeatureClassifier, CostlyFeatureRegressor, CwcfError, Policy, open_sweep
from cwcf_ray.api.console import python_console
from cwcf_ray.cluster.tuning.progress import Display, Progress
from cwcf_ray.core.progress_bar import progress_bar
from cwcf_ray.report.sweep.summary import summarise
from tests.api.test_estimator import COSTS, TINY, table
from tests.report.test_summary import save_recipe, save_subsets
from tests.results.support import counting_problem, priced

pytestmark = pytest.mark.filterwarnings("ignore:(Gives the label away|The policy )")
HOSTILE = '<img src=x onerror="alert(1)">$a$'
PRICES = pd.Series(COSTS).to_frame("price")


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Page(HTMLParser):
    def __init__(self, shown):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(shown._repr_html_())
        # Nothing that could run, fetch, or restyle the rest of a notebook.
        assert not {"style", "script", "link"} & {tag for tag, _ in self.tags}
        assert all(own["src"].startswith("data:") for tag, own in self.tags if tag == "img")

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += f"{data} "


def drawn(shown):
    axes = Figure().subplots()
    assert shown.plot_frontier(axes) is axes
    axes.figure.savefig(io.BytesIO())
    return {line.get_label(): line.get_xydata().round(9).tolist() for line in axes.lines}


@pytest.fixture
def stderr(monkeypatch):
    """Gives what a call writes to a terminal."""

    def written(call, stream=Terminal):
        with monkeypatch.context() as patch:
            patch.setenv("TERM", "xterm")
            patch.setenv("FORCE_COLOR", "1")
            patch.setattr(sys, "stderr", own := stream())
            threads = set(threading.enumerate())
            call()
        assert set(threading.enumerate()) <= threads
        return own.getvalue()

    return written


@pytest.fixture(scope="module")
def model():
    settings = {"fast": {"updates": 100, "width": 32}}
    return CostlyFeatureClassifier(PRICES, lam=0.1, settings=settings).fit(*table(600))


def test_fit_shows_a_bar_only_where_someone_watches_that_one_fit(stderr):
    (X, y), model = table(60), CostlyFeatureClassifier(**TINY)
    for fit in (
        lambda: make_pipeline(model).fit(X, y),
        lambda: CostlyFeatureRegressor(**TINY).fit(X, X.dear),
    ):
        shown = stderr(fit)
        assert "0% Preparing" in shown and "90% Calibrating" in shown
        # The cursor is back, and the bar is erased.
        assert "\x1b[?25h" in shown and shown.endswith("\x1b[2K")
    assert stderr(lambda: model.fit(X, y), io.StringIO) == ""
    assert stderr(lambda: cross_val_score(model, X, y, cv=2)) == ""
    assert stderr(lambda: model.set_params(quiet=True).fit(X, y)) == ""


def test_trials_share_a_sweeps_bar_and_only_a_log_lists_them(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("cwcf_ray.core.progress_bar._REDRAW_SECONDS", 0)
    progress = Progress({"[a]": "fast", "b": "fast"})
    progress.end("b", 0), progress.start("[a]", 0), progress.advance("[a]", 0.6, 1)

    def shown(file):
        console = Console(file=file, width=80)
        with progress_bar(console, "Reading"), (display := Display(console)).showing():
            display.update(progress)
            display.log("Finished b.")
        return file.getvalue()

    said = shown(Terminal())
    assert "72% 1 of 2 trials done" in said and "running [a]" in said and "90% Writing" in said
    assert said.count("\x1b[?25l") == 1 and "Finished" not in said
    assert shown(io.StringIO()) == "Finished b.\n"


def test_a_remedy_is_given_in_the_estimators_terms_once_and_at_the_callers_line():
    X, y = table(60)
    with pytest.warns(UserWarning) as caught:
        CostlyFeatureClassifier(**TINY).fit(X.assign(same=1), y)
    (warning,) = (each for each in caught if "of no use" in str(each.message))
    assert str(warning.message).endswith("(Here, --ignore is settings={'ignore': ...}.)")
    assert warning.filename == __file__


def test_a_result_and_its_policy_show_the_users_text_as_text_and_plot_the_frontier(folder):
    features = [f.model_copy(update={"name": f"{HOSTILE}{f.name}"}) for f in priced(*[1] * 10)]
    problem = counting_problem(classes=[HOSTILE, "b"], features=features)
    save_recipe(folder, (0.03, 12, 1), (0.01, 4, 3), (0.001, 4, 7), problem=problem)
    save_subsets(folder, problem)
    summarise(folder)
    result = pickle.loads(pickle.dumps(open_sweep(folder.uri)))
    text = Page(result).text
    assert "Wrong answers 4.0%" in text and "Cost per case 3.00" in text and HOSTILE[:20] in text
    assert drawn(result) == {
        "Adaptive (fast recipe)": [[1, 0.12], [3, 0.04]],
        "Fixed subset": [[2, 0.2], [5, 0.1], [10, 0.04]],
        "Buying nothing": [[0, 0.25]],
        "Recommended": [[3, 0.04]],
    }
    policy = pickle.loads(pickle.dumps(result.policy(lam=0.03)))
    assert "Wrong answers 12.0%" in (text := Page(policy).text)
    assert f"It orders {HOSTILE}x0 (100.0%)." in text
    assert drawn(policy) == {"Frontier": [[1, 0.12], [3, 0.04]], "This policy": [[1, 0.12]]}
    assert list(drawn(Policy.load(policy.source)).values()) == [[[1, 0.12]]] * 2


def test_a_fitted_estimator_shows_its_policy_and_plots_its_frontier(model):
    own, again = model.policy_.facts.validation, pickle.loads(pickle.dumps(model))
    assert f"Wrong answers {own.error:.1%}" in Page(again).text
    assert model._repr_mimebundle_()["text/html"] == model._repr_html_()
    lines, figures = drawn(again), model.frontier_[["validation_cost", "validation_error"]]
    assert lines["This policy"] == [pytest.approx([own.cost, own.error])]
    known = figures.to_numpy().round(9).tolist()
    assert len(lines["Frontier"]) > 1 and all(point in known for point in lines["Frontier"])
    assert drawn(model.policy_for(mean_budget=2))["Frontier"] == lines["Frontier"]
    assert dict(model.policy_.prices) == COSTS
    with config_context(display="text"):
        assert not hasattr(model, "_repr_html_") and "text/html" not in model._repr_mimebundle_()


def test_an_unfitted_estimator_keeps_scikit_learns_diagram(model):
    assert "sk-container" in clone(model)._repr_html_()
    with pytest.raises(NotFittedError):
        clone(model).plot_frontier()


def test_without_matplotlib_a_page_has_no_plot_and_a_plot_says_what_it_needs(model, monkeypatch):
    assert "<img" in model.policy_._repr_html_()
    for name in ("matplotlib.figure", "matplotlib.ticker"):
        monkeypatch.setitem(sys.modules, name, None)
    assert "<img" not in model.policy_._repr_html_()
    with pytest.raises(CwcfError, match="pip install matplotlib"):
        model.policy_.plot_frontier()


def test_a_notebooks_bar_is_one_output_that_ends_empty(monkeypatch):
    shown = []

    def display(first, **_):
        shown.append("new")
        return SimpleNamespace(update=lambda bundle, raw: shown.append(bundle["text/html"]))

    # This is all that rich and the bar ask of IPython, which the tests don't install.
    monkeypatch.setattr("builtins.get_ipython", type("ZMQInteractiveShell", (), {}), raising=False)
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=display))
    with pytest.raises(KeyboardInterrupt), progress_bar(python_console(False), "<a>") as bar:
        bar.stage("Half", 0.5)
        raise KeyboardInterrupt
    assert shown == [
        "new",
        '<progress value="0.000" max="1"></progress> 0% &lt;a&gt;',
        '<progress value="0.500" max="1"></progress> 50% Half',
        "",
    ]
