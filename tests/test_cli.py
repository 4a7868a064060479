"""The commands from end to end. All fits share a few shapes, since each new one compiles."""

import base64
import os
import re
import subprocess
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslatent as bl
from bayeslatent import cli
from bayeslatent.cli import commands, words
from bayeslatent.cli.arguments import build_parser
from bayeslatent.cli.model import choose_model
from bayeslatent.cli.page import _picture, _scores

IDS = pd.Index([f"{i:03}" for i in range(300)], name="id")
NAMES = ["SEPT2", "=1+1", "<script>x</script>", *"defghij"]
X, Y = bl.datasets.make_views("diagonal").views
RNA, PROTEIN = pd.DataFrame(X, IDS, NAMES), pd.DataFrame(Y, IDS).add_prefix("p")
SITE = np.repeat(["<b>A", "B"], 150)


def run(line):
    return cli.main(line.split())


def table(path):
    return pd.read_csv(path, dtype={"id": str}).set_index("id")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    RNA.assign(site=SITE).to_csv(folder / "rna.csv")
    PROTEIN[::-1].to_csv(folder / "protein.tsv", sep="\t", decimal=",")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert run("compare rna.csv protein.tsv --noise isotropic diagonal --color site") == 0
    return folder


@pytest.fixture
def fit(folder, monkeypatch):
    monkeypatch.chdir(folder)
    return bl.load("results/fit.nc")


def test_compare_matches_rows_by_id_and_agrees_with_the_library(fit):
    direct = bl.PCCA(noise="diagonal").fit(X, Y)
    assert_allclose(fit.loadings_, direct.loadings_)
    assert list(pd.read_csv("results/comparison.csv")["noise"]) == ["diagonal", "isotropic"]
    scores = table("results/scores.csv")
    assert list(scores.index) == list(IDS)
    assert list(scores["site"]) == list(SITE)
    assert_allclose(scores[["component_0", "component_1"]], direct.transform(X, Y))


def test_the_report_stands_alone_and_keeps_names_as_text(fit):
    page = Path("results/report.html").read_text(encoding="utf-8")
    lead = -pd.read_csv("results/comparison.csv")["delta"][1]
    assert f"best model: diagonal noise. It leads the next (isotropic noise) by {lead:.1f}" in page
    for said in "The fit converged", "priors were: intercept", f"bayeslatent {bl.__version__}":
        assert said in page
    assert "&lt;script&gt;x" in page
    assert "<script" not in page
    assert {*re.findall(r'(?:src|href)="(\w+)', page)} == {"data"}


def test_report_ranks_saved_fits(fit, capsys):
    bl.PCCA(noise="isotropic").fit({"rna": RNA, "protein": PROTEIN}).save("other.nc")
    assert run("report other.nc results/fit.nc -o again") == 0
    assert "The best model: results/fit.nc." in capsys.readouterr().out
    page = Path("again/report.html").read_text(encoding="utf-8")
    assert "and diagonal noise" in page
    assert "Scores: where each row lies" in page


def test_transform_takes_one_view_under_another_name(fit, capsys):
    PROTEIN.iloc[:5, ::-1].assign(age=[1.5, 2, 3, 4, 9]).to_parquet("new.parquet")
    assert run("transform results/fit.nc new.parquet -o new") == 1
    assert "as in rna=FILE" in capsys.readouterr().err
    assert run("transform results/fit.nc protein=new.parquet -o new") == 0
    scores = table("new/transformed.csv")[["component_0", "component_1"]]
    assert_allclose(scores, fit.transform({"protein": Y[:5]}))


def test_scores_keep_their_ids_whichever_file_comes_first(fit):
    assert run("transform results/fit.nc protein.tsv rna.csv -o swapped") == 0
    columns, expected = ["component_0", "component_1"], table("results/scores.csv")
    assert_allclose(
        table("swapped/transformed.csv").loc[expected.index, columns], expected[columns]
    )


def test_impute_fills_cells_and_absent_rows_in_each_files_layout(fit):
    holed = RNA.iloc[:6].copy()
    holed.iloc[0, 0] = np.nan
    holed.assign(site="B").to_csv("a.csv")
    PROTEIN.iloc[1:6].T.to_csv("b.csv")
    assert run("impute results/fit.nc a.csv b.csv --transposed b -o filled") == 0
    mean, sd = fit.impute(
        {"rna": holed, "protein": PROTEIN.iloc[1:6].reindex(IDS[:6])}, return_std=True
    )
    filled = table("filled/rna_imputed.csv")
    assert list(filled.pop("site")) == ["B"] * 6
    assert_allclose(filled, mean["rna"])
    assert_allclose(pd.read_csv("filled/protein_imputed.csv", index_col=0), mean["protein"].T)
    assert_allclose(table("filled/rna_sd.csv"), sd["rna"])


def test_covariates_and_trials_reach_the_fit_and_later_commands(fit, capsys):
    known = pd.DataFrame({"batch": np.tile([1, 2], 150), "trial": np.repeat([1, 2, 3], 100)}, IDS)
    known[::-1].to_csv("samples.csv")
    given = "protein.tsv --samples samples.csv -o timed"
    model = "--covariates batch --labels batch --ar-order 1 --components 1 --method map"
    assert run(f"fit {given} {model} --groups trial") == 0
    timed = bl.load("timed/fit.nc")
    assert (type(timed), timed.covariates_.terms) == (bl.FactorAnalysis, ("batch[2]",))
    page = Path("timed/report.html").read_text(encoding="utf-8")
    for said in "fitted to 297 rows", "the covariates and its own past", "3 separate":
        assert said in page
    drawn = _scores(timed, None).collections[0].get_offsets()
    assert_allclose(drawn[drawn[:, 0].argsort(), 1], table("timed/scores.csv")["component_0"])
    assert run(f"transform timed/fit.nc {given}") == 1
    assert "--groups" in capsys.readouterr().err
    assert run(f"transform timed/fit.nc {given} --groups trial") == 0
    assert table("timed/transformed.csv").equals(table("timed/scores.csv"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit absent.csv -o no", "absent.csv: No such file"),
        ("fit absent.csv", "would be replaced"),
        ("fit rna.csv -o rna.csv/no", "not a folder"),
        ("fit rna.csv --labels sight -o no", "No file has a column 'sight'"),
        ("fit rna.csv --model ppca --noise full -o no", "takes no --noise"),
        ("fit rna.csv --components 10 -o no", "--components 10 must be less"),
        ("compare rna.csv --model fa -o no", "only one model"),
        ("transform results/fit.nc rna=protein.tsv -o no", "protein.tsv lacks 'SEPT2'"),
        ("report rna.csv -o no", "not a saved bayeslatent model"),
    ],
)
def test_an_error_is_one_line_and_writes_nothing(fit, capsys, line, message):
    assert run(line) == 1
    (error,) = capsys.readouterr().err.splitlines()
    assert message in error
    assert not Path("no").exists()


@pytest.mark.parametrize("line", ["fit a.csv --noise ful", "compare --transposed a.csv b.csv"])
def test_a_usage_error_is_one_line(capsys, line):
    with pytest.raises(SystemExit, match="2"):
        run(line)
    assert len(capsys.readouterr().err.splitlines()) == 1


def test_only_force_replaces_a_file(fit):
    kept = Path("forced/transformed.csv")
    kept.parent.mkdir()
    kept.write_text("mine")
    assert run("transform results/fit.nc rna.csv -o forced") == 1
    assert kept.read_text() == "mine"
    assert run("transform results/fit.nc rna.csv -o forced --force") == 0
    assert len(table(kept)) == 300


def test_a_failure_half_way_keeps_the_old_files_and_the_new(fit, monkeypatch, capsys):
    line = "impute results/fit.nc rna.csv protein.tsv -o half --force"
    Path("half").mkdir()
    Path("half/rna_imputed.csv").write_text("mine")

    def write_one(_, path):
        if "imputed" not in path.name:
            raise RuntimeError("The disk\nis full.")
        path.write_text("new")

    monkeypatch.setattr(commands, "write_table", write_one)
    assert run(line) == 1
    (error,), (new,) = capsys.readouterr().err.splitlines(), Path("half").glob("*/*")
    assert error.endswith(f"The disk is full. What was written so far is in {new.parent}.")
    assert (Path("half/rna_imputed.csv").read_text(), new.read_text()) == ("mine", "new")


def test_a_file_that_appears_during_the_run_is_kept(fit, monkeypatch):
    theirs = Path("raced/transformed.csv")
    monkeypatch.setattr(commands, "write_table", lambda _, p: (p.touch(), theirs.write_text("x")))
    assert run("transform results/fit.nc rna.csv -o raced") == 1
    assert theirs.read_text() == "x"


def test_a_series_whose_first_file_lacks_a_time_is_refused(fit, monkeypatch, capsys):
    monkeypatch.setattr(commands, "_load", lambda _: fit.set_params(lags=1))
    RNA.drop("005").to_csv("gap.csv")
    assert run("impute results/fit.nc rna=gap.csv protein.tsv -o no") == 1
    assert "the order in time is unclear" in capsys.readouterr().err


def test_views_too_wide_for_full_noise_get_diagonal_noise_unless_it_was_asked_for(fit, capsys):
    RNA[:12].to_csv("wide.csv")
    PROTEIN[:12].to_csv("other.csv")
    line = "fit wide.csv other.csv --method map -o wide"
    assert run(f"{line} --noise full") == 1
    assert run(line) == 0
    assert bl.load("wide/fit.nc").noise == "diagonal"
    assert "So the fit has diagonal noise" in capsys.readouterr().err
    assert "So the fit has diagonal noise" in Path("wide/report.html").read_text(encoding="utf-8")


def test_options_become_arguments_and_a_grid():
    def chosen(line):
        return choose_model(build_parser().parse_args(line.split()))

    estimator, grid = chosen("compare a b --components 1 2 --loading-prior ard --lags=-1:2")
    assert grid == {"n_components": [1, 2], "noise": list(bl.NOISE_STRUCTURES[:3])}
    assert (estimator.loading_prior, estimator.lags) == ("ard", range(-1, 3))
    assert chosen("compare a")[1] == {"noise": ["isotropic", "diagonal"]}
    assert chosen("fit a b")[0].get_params() == bl.PCCA().get_params()


def test_a_tie_and_a_failure_are_said_plainly(fit):
    figures = {"delta": [0, -0.4, -9], "elbo_se": 0.1, "decisive": [False, False, True]}
    fit.report_ = type(fit.report_)("svi", converged=False)
    tie = words.Ranking(pd.DataFrame(figures, ["large", "small", "poor"]), "small")
    verdict, convergence = words.findings(fit, tie)
    assert verdict.startswith("No model wins clearly")
    assert "Not ruled out: small. The results are for small" in verdict
    assert "did not converge" in convergence
    in_order = words.Ranking(tie.table.assign(note="serial", decisive=False), "large")
    assert "rows to be independent" in (verdict := words.findings(fit, in_order)[0])
    assert "poor" not in verdict


def test_the_report_leaves_unknown_letters_to_the_browser(fit):
    backend, labels = matplotlib.get_backend(), pd.Series("基因\U00020000", IDS)
    address = _picture(lambda: _scores(fit, labels))
    matplotlib.use(backend)
    assert labels.iloc[0] in base64.b64decode(address.partition(",")[2]).decode()


@pytest.mark.parametrize(
    ("home", "options", "kept"),
    [("new", [], True), ("new", ["--no-cache"], False), ("file", [], False)],
)
def test_the_cache_is_kept_where_it_can_be(tmp_path, monkeypatch, home, options, kept):
    (tmp_path / "file").touch()
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path / home)})
    monkeypatch.setattr(sys, "argv", ["bayeslatent", "compare", *options])
    monkeypatch.setattr("bayeslatent.cli.example.compare_example", lambda: None)
    monkeypatch.setattr(cli, "_collect_less", lambda: None)
    assert cli.main() == 0
    assert os.environ.get("JAX_COMPILATION_CACHE_DIR", "").startswith(str(tmp_path)) == kept


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "bayeslatent", "fit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--covariates" in done.stdout
    assert "numpy" not in done.stderr
