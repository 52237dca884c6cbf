"""Recording R scripts, with the same R as the other live tests."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from pyrlm.cli import main
from pyrlm.parity import RECORDER, load, record, verify

pytestmark = pytest.mark.live


@pytest.fixture
def rscript(r):
    return Path(r("R.home('bin')")[0], "Rscript")


@pytest.fixture
def run(rscript, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(code, **options):
        Path("my analysis.R").write_text(code, encoding="utf-8")
        return record("my analysis.R", 'the "cases"', rscript=rscript, **options)

    return run


def assert_all_agree(recording, count):
    assert recording.returncode == 0
    verification = verify(*recording.cases)
    assert verification.counts == {"agrees": count}, str(verification)


def test_the_examples_of_rlm(run):
    # Its LTS start ends in a tie between subsets for about 3% of seeds.
    assert_all_agree(run("set.seed(1); example(rlm, package = 'MASS')"), 3)


def test_the_robust_regressions_in_the_scripts_of_the_mass_book(run):
    code = """
        library(MASS)
        lines <- readLines(system.file("scripts", "ch06.R", package = "MASS", mustWork = TRUE))
        headings <- c(grep("^# 6.5 ", lines), grep("^# 6.6 ", lines))
        part <- parse(text = lines[headings[1]:headings[2]])
        # Some of its fits need data that an earlier section has changed.
        hills$ispeed <- hills$time / hills$dist
        hills$grad <- hills$climb / hills$dist
        hills.lm <- lm(time ~ dist + climb, hills)
        hills1.lm <- update(hills.lm, subset = -18)
        hills2.lm <- lm(ispeed ~ grad, hills[-18, ])
        pdf(NULL)
        set.seed(1)
        eval(part)
        cat(sum(all.names(part) %in% c("rlm", "lqs")), file = "count")
    """
    recording = run(code)
    assert len(recording.cases) >= 8
    assert_all_agree(recording, int(Path("count").read_text()))


@pytest.mark.r_packages
def test_calls_inside_ggplot2(run):
    code = """
        library(ggplot2)
        smooth <- geom_smooth(method = MASS::rlm, method.args = list(method = "MM"))
        built <- ggplot_build(ggplot(mpg, aes(displ, hwy, colour = drv)) + smooth)
    """
    recording = run(code)
    assert len(recording.cases) == 3
    assert verify(*recording.cases).ok
    assert sum(len(load(path).y) for path in recording.cases) == 234


def test_script_output_is_unchanged(run, rscript, capfd):
    Path(".Rprofile").write_text("from_profile <- 'the profile ran'\n")
    code = """
        print(MASS::rlm(stack.loss ~ ., stackloss))
        print(list(ls(all.names = TRUE), search(), from_profile, commandArgs(TRUE)))
        rm(list = ls())
        library(MASS)
        file <- paste <- function(...) stop("the script's own function")
        set.seed(3)
        for (i in 1:2) print(rlm(stack.loss ~ ., stackloss, method = "MM", psi = stop("unused")))
        summary(rlm(calls ~ year, phones))
        tryCatch(rlm(calls ~ year, phones), warning = function(w) print(conditionCall(w)))
        quiet <- suppressWarnings(rlm(calls ~ year, phones))
        rlm(cbind(1, rnorm(30)), weights = runif(30), y = rnorm(30), init = "lts")
        try(rlm(cbind(1:4, 1:4), 1:4))
        runif(1)
    """
    recording = run(code, args=["a b", "--c"])
    recorded = capfd.readouterr()
    subprocess.run([rscript, "my analysis.R", "a b", "--c"], check=True)
    assert capfd.readouterr() == recorded
    assert "the profile ran" in recorded.out
    assert_all_agree(recording, 8)
    assert load(recording.cases[1]).seed != load(recording.cases[2]).seed


def test_every_form_of_option_is_recorded(run):
    code = """
        library(MASS)
        f <- stack.loss ~ .
        first <- rlm(f, stackloss, method = "MM")  # with no seed set
        own <- rlm(f, stackloss, psi = psi.bisquare, c = 4, init = rlm(f, stackloss, k = Inf))
        rlm(f, stackloss, psi = own$psi, scale.est = "prop", init = list(coef = coef(first)))
        how <- "case"
        rlm(f, stackloss, weights = rep(1:3, 7), wt.method = how, test.vec = NULL, c = 1)
        state <- .Random.seed
        set.seed(9, sample.kind = "Rounding")
        rlm(f, stackloss, method = "MM", lqs.control = list(seed = state, nsamp = 30))
        rlm(f, stackloss, method = "MM")
        rlm(stackloss$Air.Flow, stackloss$stack.loss > 15)
        rlm(stack.loss ~ Air.Flow + offset(Water.Temp), stackloss)
        do.call(rlm, list(stackloss[1:3], stackloss$stack.loss))
    """
    recording = run(code)
    assert_all_agree(recording, 10)
    assert load(recording.cases[3]).options["c"] == 4


def test_calls_that_cannot_be_replayed_give_their_reason(run):
    code = """
        library(MASS)
        rlm(stack.loss ~ ., stackloss, psi = function(u) 1 / (1 + u^2))
        rlm(stack.loss ~ ., stackloss, foo = 1)
        set.seed(1, "L'Ecuyer-CMRG")
        rlm(stack.loss ~ ., stackloss, method = "MM")
        rlm(stack.loss ~ ., stackloss)
    """
    comparisons = verify(*run(code).cases).comparisons
    assert [each.status for each in comparisons] == ["not replayed"] * 3 + ["agrees"]
    for comparison, reason in zip(comparisons, ["psi", "'foo'", "L'Ecuyer"], strict=False):
        assert reason in comparison.notes[0]


def test_cases_survive_a_failure_and_a_second_run(run):
    code = "MASS::rlm(stack.loss ~ ., stackloss); MASS::rlm(cbind(1:4, 1:4), 1:4); cat('unreached')"
    first = run(code)
    saved = [path.read_bytes() for path in first.cases]
    second = run("MASS::rlm(dist ~ speed, cars)")
    assert (first.returncode, second.returncode) == (1, 0)
    assert [path.name[-9:-5] for path in first.cases + second.cases] == ["0001", "0002", "0003"]
    assert [path.read_bytes() for path in first.cases] == saved
    assert verify(first.cases[0].parent).counts == {"agrees": 3}


def test_forked_workers_do_not_lose_cases(run):
    code = "library(MASS); fits <- parallel::mclapply(1:40, function(i) rlm(1:9, i + sin(1:9)))"
    recording = run(code)
    assert sorted(int(load(path).y[0]) for path in recording.cases) == list(range(1, 41))
    assert set(recording.cases[0].parent.iterdir()) == set(recording.cases)


def test_names_and_missing_values_round_trip(run):
    code = r"""
        x <- cbind(1, 1:5)
        colnames(x) <- c("a\"b\\c\n", "\u00e9\U1F600")
        options(OutDec = ",", digits = 3)
        try(MASS::rlm(x, c(NA, NaN, Inf, -Inf, pi)))
    """
    (path,) = run(code).cases
    content = json.loads(path.read_text(encoding="ascii"))
    assert content["columns"] == ['a"b\\c\n', "é😀"]
    assert content["y"] == [None, "NaN", "Inf", "-Inf", np.pi]


def test_messages_are_recorded_in_english(run, monkeypatch):
    monkeypatch.setenv("LANGUAGE", "de")
    assert_all_agree(run("library(MASS); rlm(calls ~ year, phones)"), 1)


def test_recorder_can_be_sourced_manually(rscript, tmp_path):
    code = """
        source(commandArgs(TRUE))
        library(MASS)
        rlm(dist ~ speed, cars)
        pyrlm_recorder$start("cases")
        rlm(stack.loss ~ ., stackloss)
        pyrlm_recorder$stop()
        rlm(dist ~ speed, cars)
    """
    (tmp_path / "analysis.R").write_text(code)
    subprocess.run([rscript, "analysis.R", RECORDER], cwd=tmp_path, check=True)
    (comparison,) = verify(tmp_path / "cases").comparisons
    assert (comparison.call, comparison.status) == ("rlm(stack.loss ~ ., stackloss)", "agrees")


def list_sources(recording):
    return [str(load(path).source) for path in recording.cases]


def test_lqs_ltsreg_and_lmsreg_are_recorded_but_not_the_search_inside_rlm(run):
    code = """
        library(MASS)
        set.seed(1)
        ltsreg(time ~ dist + climb, hills)
        lmsreg(hills[1:2], hills$time, nsamp = 100, adjust = FALSE)
        state <- .Random.seed
        runif(1)
        lqs(time ~ dist + climb - 1, hills, method = "S", seed = state, psamp = 3)
        lqs(hills$dist, hills$time, control = list(psamp = NA, nsamp = 30, adjust = TRUE))
        rlm(time ~ dist + climb, hills, method = "MM")
    """
    recording = run(code)
    assert_all_agree(recording, 5)
    calls = [load(path).call.partition("(")[0] for path in recording.cases]
    assert calls == ["ltsreg", "lmsreg", "lqs", "lqs", "rlm"]


def test_equal_calls_get_their_own_file_and_line(run):
    Path("R").mkdir()
    Path("R/fits.R").write_text(
        "first <- function(d) rlm(dist ~ speed, d)\n"
        "second <- function(d) {\n  rlm(dist ~ speed, d)\n}\n"
        "fit <- rlm(dist ~ speed, d)\n"
    )
    code = """library(MASS); d <- cars
        if (FALSE) rlm(dist ~ speed, d)
        fit <- rlm(dist ~ speed, d)
        for (path in list.files("R", full.names = TRUE)) source(path)
        fit <- second(d)
        for (i in 1:2) {
          fit <- rlm(dist ~ speed, d)
          fit <- rlm(dist ~ speed, d)
        }
        fit <- first(d)
        fit <- do.call(rlm, list(dist ~ speed, d))
    """
    lines = [3, "R/fits.R:5", "R/fits.R:3", 7, 8, 7, 8, "R/fits.R:1", 11]
    expected = [f"my analysis.R:{line}" if isinstance(line, int) else line for line in lines]
    assert list_sources(run(code)) == expected


def test_formulas_are_recorded_with_their_variables(run):
    code = """
        library(MASS)
        set.seed(1)
        d <- data.frame(
          y = rnorm(40), x = c(NA, rnorm(39)), g = c("b", "a", "C", "b"), flag = runif(40) > 0.5,
          o = ordered(rep(1:5, 8)), day = as.Date("2024-01-01") + 1:40,
          time = as.POSIXct("2024-01-01", "UTC") + 86400 * sample(40), row.names = 40:1
        )
        d$m <- cbind(p = rnorm(40), q = rnorm(40))
        degree <- 2
        fit <- function(formula, ...) rlm(formula, ..., maxit = 200)
        fit(y ~ . - day, d)
        fit(y ~ x * g + day, d[sample(40, replace = TRUE), ])
        rlm(y ~ poly(day, degree) + offset(x), d, weights = 1:40, subset = g != "a", maxit = 200)
        fit(y ~ g + o, d, contrasts = list(g = "contr.sum", o = contr.treatment(5, 2)))
        fit(d$y ~ d$x + I(d$g == "a"))
        e <- d[1:2]; m <- d$m
        fit(e[, 1] ~ e[["x"]] + m[, 2])
        lqs(y ~ x + flag, as.list(d), subset = 5:35, method = "S")
        fit(y ~ jitter(x), d)
    """
    recording = run(code)
    *comparisons, unsupported = verify(*recording.cases).comparisons
    for comparison in comparisons:
        assert comparison.ok, str(comparison)
        assert comparison.differences.get("model_matrix", 1) < 1e-12, str(comparison)
        namespace = {}
        exec(comparison.python_call, namespace)
        expected = load(comparison.name).result["residuals"]
        assert len(namespace["fit"].residuals) == len(expected)
    assert (unsupported.status, unsupported.not_compared) == ("agrees", ("model_matrix",))
    # Only the fitted rows are stored, unless a term depends on the others.
    assert [len(load(recording.cases[index]).data["y"]) for index in (6, 2)] == [31, 40]


def test_text_levels_in_the_order_of_another_locale_agree(run):
    code = """
        invisible(Sys.setlocale("LC_COLLATE", "C"))
        fit <- MASS::rlm(dist ~ g, data.frame(dist = cars$dist, g = c("a", "B")))
    """
    verification = verify(*run(code).cases)
    assert verification.ok
    assert "R's locale sorts text levels" in str(verification)


def test_the_example_project_gives_its_frozen_cases(rscript, tmp_path, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2] / "examples" / "migration")
    recording = record("analysis.R", tmp_path, rscript=rscript)
    assert_all_agree(recording, 7)
    for path in recording.cases:
        case, frozen = load(path), load(Path("cases", path.name))
        assert (case.source, case.call, case.seed) == (frozen.source, frozen.call, frozen.seed)
        np.testing.assert_allclose(case.x, frozen.x, rtol=1e-13)


def test_max_per_site_caps_a_loop_across_workers(run):
    code = """library(MASS)
        fits <- parallel::mclapply(1:20, function(i) rlm(1:9, i + sin(1:9)))
        fit <- rlm(dist ~ speed, cars)
    """
    recording = run(code, max_per_site=3)
    assert list_sources(recording) == ["my analysis.R:2"] * 3 + ["my analysis.R:3"]
    assert recording.omitted_count == 17


@pytest.mark.r_packages
def test_r_markdown_is_recorded_and_leaves_no_output(rscript, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    chunk = "rlm(dist ~ speed, cars, k = params$k)\n```\n"
    Path("report.Rmd").write_text(
        "---\nparams:\n  k: 2\n---\n```{r, eval = FALSE}\nnot R code\n```\n"
        f"```{{r cache = TRUE}}\nlibrary(MASS); plot(cars)\n{chunk}Text.\n```{{r}}\nx <- 1\n{chunk}"
    )
    recording = record("report.Rmd", "cases", rscript=rscript)
    assert_all_agree(recording, 2)
    assert list_sources(recording) == ["report.Rmd:10", "report.Rmd:15"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cases", "report.Rmd"]


@pytest.mark.r_packages
def test_calls_in_callr_and_cluster_workers(run):
    code = """fit <- function() MASS::rlm(dist ~ speed, cars)$s
        callr::r(fit)
        cluster <- parallel::makeCluster(1)
        parallel::clusterCall(cluster, fit)
        parallel::stopCluster(cluster)
    """
    assert list_sources(run(code)) == ["my analysis.R:1"] * 2


@pytest.mark.r_packages
def test_limma_robust_fits_raise_no_false_alarm(run):
    code = """
        set.seed(1)
        expression <- matrix(8 + rt(150 * 6, 4), 150)
        expression[1:30, ] <- round(expression[1:30, ]) # ties, and so exact fits
        expression[sample(900, 20)] <- NA
        weights <- matrix(sample(0:3, 900, TRUE, c(1, 9, 9, 9)), 150)
        design <- cbind(1, rep(0:1, 3))
        plain <- suppressWarnings(limma::lmFit(expression, design, method = "robust"))
        weighted <- suppressWarnings(
          limma::lmFit(expression, design, method = "robust", weights = weights)
        )
    """
    verification = verify(*run(code).cases)
    assert verification.ok, str(verification)
    assert len(verification.comparisons) == 300
    assert verification.counts["exact fit"] > 0


def test_a_profile_set_in_renviron_runs_and_the_call_is_recorded(run):
    Path(".Renviron").write_text("R_PROFILE_USER=profile.R\n")
    Path("profile.R").write_text("data <- datasets::cars\n")
    assert_all_agree(run("fit <- MASS::rlm(dist ~ speed, data)"), 1)


def test_a_profile_that_sources_the_user_profile_does_not_recurse(run):
    Path(".Rprofile").write_text(
        'path <- Sys.getenv("R_PROFILE_USER"); if (nzchar(path)) source(path)\n'
    )
    assert_all_agree(run("fit <- MASS::rlm(dist ~ speed, cars)"), 1)


@pytest.mark.parametrize("trap", ["", "trap '' XFSZ; "], ids=["R is killed", "the write is short"])
def test_a_failed_write_is_an_error_and_leaves_no_partial_file(rscript, tmp_path, capfd, trap):
    limited = tmp_path / "limited-Rscript"
    limited.write_text(f'#!/bin/sh\n{trap}ulimit -f 40; exec "{rscript}" "$@" 2>{os.devnull}\n')
    limited.chmod(0o755)
    script, out = tmp_path / "a.R", tmp_path / "cases"
    script.write_text("for (n in c(9, 5000)) fit <- try(MASS::rlm(cbind(1, 1:n), sin(1:n)))")
    assert main(["record", str(script), "--out", str(out), "--rscript", str(limited)]) == 2
    assert "1 of the calls" in capfd.readouterr().err
    assert [path.name for path in out.iterdir()] == ["a-0001.json"]
    assert verify(out).ok


def test_concurrent_runs_into_one_directory_count_their_own_cases(rscript, tmp_path):
    script = tmp_path / "a.R"
    script.write_text("for (i in 1:commandArgs(TRUE)) fit <- MASS::rlm(1:9, i + sin(1:9))")
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(
            lambda count: record(script, tmp_path / "cases", args=[count], rscript=rscript),
            ["30", "20"],
        )
    assert (len(first.cases), len(second.cases)) == (30, 20)
    assert {*first.cases, *second.cases} == set((tmp_path / "cases").iterdir())
