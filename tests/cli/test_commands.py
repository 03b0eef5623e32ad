import io
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastsvm
from fastsvm._cli import console, predict, scaling
from fastsvm._cli.main import COMMANDS, main
from fastsvm._files import rows
from fastsvm._model.probability import density_marks
from fastsvm.io import load_libsvm_model, read_libsvm, write_libsvm

NUMBER = r"-?\d[\d.]*(?:e[-+]\d+)?"
COMMAND = [sys.executable, "-m", "fastsvm"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")


@pytest.fixture(autouse=True)
def files(blobs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(fastsvm.__file__).parents[1]))
    X, labels, targets = blobs
    write_libsvm("classes", X, labels)
    write_libsvm("signs", X, np.where(labels > 0, -1, 1))
    write_libsvm("targets", X, targets)
    write_libsvm("from_zero", X, labels, zero_based=True)  # Only some rows have index 0.
    write_libsvm("gram", X @ X.T, labels, precomputed=True)
    lines = Path("gram").read_text().splitlines(keepends=True)
    Path("gram").write_text("".join(lines[:9:-1]))  # Serial numbers say which columns to use.


def assert_same_text(found, expected, tolerance):
    assert re.sub(NUMBER, "N", found) == re.sub(NUMBER, "N", expected)
    numbers = [np.array(re.findall(NUMBER, text), dtype=float) for text in (found, expected)]
    assert_allclose(*numbers, rtol=tolerance, atol=tolerance)


def test_heart_scale_gives_the_published_results(run, shared):
    printed = run("train", shared / "heart_scale")
    objective, rho = map(float, re.search(r"obj = (\S+), rho = (\S+)", printed).groups())
    assert (round(objective, 3), round(rho, 3)) == (-100.877, 0.424)
    printed = run("predict", shared / "heart_scale", "heart_scale.model out")
    assert printed == "Accuracy = 86.6667% (234/270) (classification)\n"


def test_svmguide1_gives_the_published_accuracies(run, shared):
    train, test = shared / "svmguide1", shared / "svmguide1.t"
    Path("train").write_text(run("scale -s range", train))
    Path("test").write_text(run("scale -r range", test))
    for flags, first, second, accuracy in [
        ("", train, test, "66.925%"),
        # The published 96.15% has one more row right. It lies 0.0002 from the boundary, and
        # svm-train too loses it with half its default tolerance.
        ("-e 1e-5", "train", "test", "96.125%"),
        ("-c 2 -g 2", "train", "test", "96.875%"),
    ]:
        assert run("train -q", flags, first, "model") == ""
        assert accuracy in run("predict", second, "model out")


@pytest.mark.parametrize(
    "words",
    [
        "classes",
        "-h 0 -m 1 -c 3 -w-1 2 -w+1 0.5 signs",
        "-t 1 -d 2 -r -0.1 -g 0.1 -w7 3 classes",
        "-s 1 -n 0.6 classes",
        "-w7 0.5 -w3 0.5 -w0 4 classes",
        "-s 2 -n 0.3 signs",
        "-s 3 -p 0.2 -c 2 targets",
        "-s 4 -t 0 targets",
        "-t 3 -g 0.01 signs",
        "-t 4 -c 0.1 gram",
        "from_zero",
        "-n 0 -p -1 classes",
        "-t 0 -g -1 -r nan classes",
        "-s 1 -n 0.6 -c 0 -w7 -1 classes",
        "-s 4 -p -1 targets",
    ],
)
def test_train_and_predict_match_libsvms_programs(words, run, run_libsvm):
    data = words.split()[-1]
    printed = run("train -e 1e-7", words, "ours"), run_libsvm("svm-train -e 1e-7", words, "theirs")
    ours, theirs = (re.sub(r"(?m)^([.*]*|.*#iter.*|WARNING.*)\n", "", text) for text in printed)
    assert_same_text(ours, theirs, 1e-4)
    assert_same_text(Path("ours").read_text(), Path("theirs").read_text(), 2e-3)
    for model in ("ours", "theirs")[: 1 if "-s 2" in words else 2]:  # Its boundary rows are ties.
        assert run("predict", data, model, "a") == run_libsvm("svm-predict", data, model, "b")
        assert_same_text(Path("a").read_text(), Path("b").read_text(), 1e-12)


@pytest.mark.parametrize("words", ["classes", "signs", "-s 3 targets"])
def test_libsvm_reads_our_probability_models(words, run, run_libsvm):
    run("train -b 1", words, "model")
    for flag in ("-b 0", "-b 1"):
        rest = flag, words.split()[-1], "model"
        assert run("predict", *rest, "a") == run_libsvm("svm-predict", *rest, "b")
        assert_same_text(Path("a").read_text(), Path("b").read_text(), 1e-12)


@pytest.mark.skipif(sys.platform != "linux", reason="LIBSVM's folds depend on the C library")
@pytest.mark.parametrize(
    "words",
    ["-v 5 classes", "-v 3 -t 4 gram", "-v 4 -s 3 targets", "-v 200 signs", "-v 2 -s 2 signs"],
)
def test_cross_validation_matches_svm_trains(words, run, run_libsvm):
    assert_same_text(
        run("train -q -e 1e-6", words), run_libsvm("svm-train -q -e 1e-6", words), 1e-4
    )
    assert not list(Path().glob("*.model"))


@pytest.mark.skipif(sys.platform != "linux", reason="LIBSVM's folds depend on the C library")
def test_the_scale_of_regression_errors_matches_svm_trains(run, run_libsvm):
    run("train -s 3 -b 1 targets ours")
    run_libsvm("svm-train -s 3 -b 1 targets theirs")
    assert_allclose(*(load_libsvm_model(name).laplace_scale_ for name in ("ours", "theirs")), 1e-3)


def test_one_class_probabilities_match_libsvms(run, blobs):
    svmutil = pytest.importorskip("libsvm.svmutil")
    svmutil.svm_save_model("theirs", svmutil.svm_train(blobs[1], blobs[0], "-q -s 2 -b 1"))
    theirs = load_libsvm_model("theirs")
    marks = density_marks(theirs.decision_function(blobs[0]))
    assert_allclose(marks, theirs._imported["density_marks"], atol=1e-10)
    run("train -s 2 -b 1 signs model")
    run("predict -b 1 signs model out")
    assert Path("out").read_text().startswith("label normal outlier\n")
    table = np.loadtxt("out", skiprows=1)
    expected = svmutil.svm_predict([], blobs[0], svmutil.svm_load_model("model"), "-q -b 1")
    assert_array_equal(table[:, 0], expected[0])
    assert np.mean(np.isclose(table[:, 1:], expected[2])) > 0.97  # A row can lie on a mark.


def test_the_command_and_the_estimator_agree_at_any_width(run, blobs, monkeypatch):
    monkeypatch.setattr(rows, "BLOCK_BYTES", 500)
    monkeypatch.setattr(predict, "_BATCH_ROWS", 25)
    X, _, y = blobs
    run("train -s 3 -e 1e-8 targets")
    test = np.column_stack([X, np.arange(120) > 100]) * (
        np.arange(6) < np.arange(120)[:, None] / 15
    )
    write_libsvm("test.gz", test, y)
    model = fastsvm.SVR(gamma=0.2, tol=1e-8).fit(np.column_stack([X, 0 * y]), y)
    found = np.loadtxt(io.StringIO(run("predict -q test.gz targets.model -")))
    assert_allclose(found, model.predict(test), atol=1e-6)


def test_one_class_of_labels_and_large_labels(run):
    Path("same").write_text("1234567 1:1\n1234567 1:2\n")
    run("train -b 1 same")
    assert run("predict -q same same.model -") == "1234567\n" * 2
    assert run("predict -q -b 1 same same.model -") == "labels 1234567\n" + "1234567 1\n" * 2
    for kernel in "024":
        Path("same").write_text("7 0:1 1:1 2:1\n7 0:2 1:1 2:2\n")
        run("train -b 1 -t", kernel, "same")
        fastsvm.save(load_libsvm_model("same.model"), "saved")
        model, X = fastsvm.load("saved"), np.ones((40, 3))
        assert model.predict(X).tolist() == [7] * 40
        assert_array_equal(model.predict_proba(X), np.ones((40, 1)), strict=True)
        fastsvm.io.save_libsvm_model(model, "again")
        assert Path("again").read_text() == Path("same.model").read_text()


@pytest.mark.parametrize("words", ["classes", "-s 3 targets"])
def test_a_test_file_can_be_empty(words, run, run_libsvm):
    Path("empty").touch()
    run("scale -y 0 1 -s range", words.split()[-1])
    assert run("scale -r range empty") == ""
    run("train", words, "model")
    expected = run_libsvm("svm-predict empty model theirs").replace("-nan", "nan")
    assert run("predict empty model ours") == expected and Path("ours").read_text() == ""


@pytest.mark.parametrize("flags", ["", "-l 0", "-l -3 -u 0.75 -y 0 1"])
def test_scale_matches_svm_scale_byte_for_byte(flags, run, run_libsvm, blobs, monkeypatch):
    monkeypatch.setattr(scaling, "ENTRIES_PER_WRITE", 64)
    X, _, y = blobs
    write_libsvm("data", np.column_stack([X, abs(X), 0 * y, 0 * y + 2, 1 + abs(y)]), y)
    write_libsvm("test", np.column_stack([X, X, X])[:, ::-1] * 2, y * 2)
    assert run("scale -s a", flags, "data") == run_libsvm("svm-scale -s b", flags, "data")
    assert Path("a").read_text() == Path("b").read_text()
    for name in ("test", "targets"):
        assert run("scale -r b", name) == run_libsvm("svm-scale -r a", name)


def test_scale_takes_huge_indices_and_range_files_from_windows(run):
    Path("data").write_text("1 1:2 1000000000:4\n2 1:3\n3 1:6 1000000000:1\n")
    expected = "1 1000000000:1 \n2 1:0.25 \n3 1:1 1000000000:0.25 \n"
    assert run("scale -l 0 -s range data") == expected
    assert Path("range").read_text() == "x\n0 1\n1 2 6\n1000000000 0 4\n"
    Path("range").write_bytes(b"\xef\xbb\xbfx\r\n0\t1 \r\n\r\n1 2 6\r\n1000000000 0 4")
    assert run("scale -r range data") == expected


@pytest.mark.parametrize(
    ("words", "measure"),
    [
        ("-w7 2 classes", "rate"),
        ("-s 3 targets", "mse"),
        ("-t 4 gram", "rate"),
        ("-s 1 signs", "rate"),
    ],
)
def test_grid_finds_the_best_of_trains_scores(words, measure, run):
    *lines, last = run("grid -log2c -2,2,4 -log2g -1,-5,-4 -v 3 -out table", words).splitlines()
    assert Path("table").read_text().splitlines() == lines and len(lines) in (2, 4)
    scores = {}
    for line in lines:
        point = {name: 2 ** float(power) for name, power in re.findall(r"log2(.)=(\S+)", line)}
        printed = run(
            "train -q -v 3", *(f"-{name} {value}" for name, value in point.items()), words
        )
        scores[tuple(point.values())] = score = float(re.search(NUMBER, printed)[0])
        assert_allclose(float(line.split(f"{measure}=")[1]), score, rtol=2e-3)
    *best, score = map(float, last.split())
    assert scores[tuple(best)] == (min if measure == "mse" else max)(scores.values())
    assert_allclose(score, scores[tuple(best)], rtol=2e-3)


def test_grid_resumes_from_the_file_that_grid_py_leaves(run):
    words = "grid -gnuplot null -svmtrain svm-train -v 2 -log2g -1,-1.2,-0.1"
    whole = run(words, "-log2c 0,2,1 classes")
    assert Path("classes.out").read_text() == whole[: whole.rindex("\n", 0, -1) + 1]
    run(words, "-log2c 0,1,1 classes")
    assert run(words, "-log2c 0,2,1 -resume classes") == whole
    Path("old").write_text("log2c=1.0 log2g=-1.2000000000000002 rate=99.5\n")
    *lines, last = run(words, "-log2c 1,1,1 -resume old classes").splitlines()
    assert len(lines) == 3 and last == f"2.0 {2**-1.2} 99.5"
    assert len(Path("classes.out").read_text().splitlines()) == 9
    assert not Path("classes.png").exists()


def test_grid_scores_probabilities_as_train_does(run):
    score = run("grid -q -b 1 -v 2 -log2c -3,-3,1 -log2g null classes").split()[-1]
    assert f"= {score}%" in run("train -q -b 1 -v 2 -c 0.125 classes")
    assert f"= {score}%" not in run("train -q -v 2 -c 0.125 classes")


@pytest.mark.skipif(not shutil.which("gnuplot"), reason="needs gnuplot")
def test_grid_draws_with_gnuplot(run):
    run("grid -v 2 -log2c 0,1,1 -log2g 0,-1,-1 -png picture classes")
    assert Path("picture").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("name", ["marked", "wide", "packed.bz2", "commented"])
def test_data_in_any_form_is_not_replaced_but_results_are(name, run):
    text = Path("signs").read_text()
    Path("marked").write_text(text, "utf-8-sig")
    Path("wide").write_text(text, "utf-16")
    Path("commented").write_text("# svm_type\r\r1\r1,2 qid:1\t3:1")
    write_libsvm("packed.bz2", [[1]], [1])
    before = Path(name).read_bytes()
    assert main(["train", "classes", name]) == 1 and Path(name).read_bytes() == before
    for _ in range(2):
        run("train -b 1 classes model.gz")
        run("predict -b 1 classes model.gz out")
        run("scale -s range classes")


@pytest.mark.parametrize("kernel", "012")
def test_indices_can_be_31_bit_hashes(kernel, run, run_libsvm):
    Path("data").write_text("".join(f"{i % 2} {1 + i % 2}:1 {2**31 - 1 - i}:1\n" for i in range(9)))
    run("train -g 1 -t", kernel, "data")
    assert run("predict data data.model a") == run_libsvm("svm-predict data data.model b")
    X, y = read_libsvm("data")
    assert load_libsvm_model("data.model").score(X, y) == 1


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "must be one of train"),
        ("train", "got no files"),
        ("train -x 1 classes", "unknown option '-x'"),
        ("train -c 0 classes", "-c takes a finite number > 0; got '0'"),
        ("train -s 5 classes", "-s takes an int from 0 to 4"),
        ("train classes -g", "-g must be followed by gamma"),
        ("train -w 2 classes", "joined to a class label"),
        ("train -v 1 classes", "-v takes"),
        ("train missing", "missing: No such file"),
        ("train classes nowhere/model", "nowhere/model: No such file"),
        ("train classes classes", "would destroy it"),
        ("train classes signs", "signs holds LIBSVM data"),
        ("predict classes model gram", "gram holds LIBSVM data"),
        ("scale -s targets classes", "targets holds LIBSVM data"),
        ("grid -out signs classes", "signs holds LIBSVM data"),
        ("grid -resume classes", "classes.out: No such file"),
        ("grid -resume kept classes", "kept, line 1: expected a value for each of log2c"),
        ("train -s 2 -n 0 classes", "-n takes"),
        ("train -t 3 -g -1 classes", "-g takes"),
        ("train targets kept", "targets, line 1: a class label must be a 32-bit integer"),
        ("train -s 1 -n 1 uneven kept", "at most 0.6666. Lower -n."),
        ("train -t 4 classes kept", "line 1: .*serial_number"),
        ("train -t 4 repeats kept", "5000 rows but 1 kernel values"),
        ("train -c 1e308 -w7 10 classes kept", "overflows"),
        ("train classes folder/", "folder/: This does not name a file"),
        ("train empty kept", "has no rows"),
        ("predict -b 1 classes model kept", "train it with -b 1"),
        ("predict model classes kept", "order of the arguments"),
        ("predict broken model kept", "broken, line 2: the value in '1:x'"),
        ("predict classes model model", "would destroy it"),
        ("run missing.py", "there is no script 'missing.py'"),
        ("scale -l 1 classes", "lower limit"),
        ("scale -s a -r b classes", "together"),
        ("scale -r classes classes", "classes, line 1: expected the 'x'"),
        ("scale -r range classes", "range, line 4: expected an index"),
        ("scale -r empty classes", "not a whole range file"),
        ("grid -log2c 1,5,0 classes", "-log2c takes"),
        ("grid -s 1 -t 0 classes", "neither a C nor a gamma"),
    ],
)
def test_an_error_is_one_line_and_loses_nothing(words, cause, run, capsys):
    run("train classes model")
    extra = {
        "kept": "old",
        "empty": "",
        "repeats": "1 0:1 1:1\n2 0:1 1:1\n" * 2500,
        "broken": "1 1:1\n1 1:x\n",
        "uneven": "1 1:1\n1 1:2\n2 1:3\n",
    }
    for name, text in (extra | {"range": "x\n-1 1\n1 0 1\n2 0\n"}).items():
        Path(name).write_text(text)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert main(words.split()) == 1
    printed = capsys.readouterr()
    assert not printed.out and re.fullmatch(f"fastsvm.*{cause}.*\n", printed.err)
    assert before == {path: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize("words", ["train - classes", "predict - model classes"])
def test_a_file_on_standard_input_is_not_overwritten(words, run, monkeypatch, capsys):
    run("train classes model")
    before = Path("classes").read_bytes()
    with open("classes") as file:
        monkeypatch.setattr(sys, "stdin", file)
        assert main(words.split()) == 1
    assert "would destroy it" in capsys.readouterr().err
    assert Path("classes").read_bytes() == before


def test_files_that_went_through_powershell_give_the_same_result(run):
    Path("scaled").write_text(run("scale -s range classes"))
    run("train scaled model")
    for name in ("classes", "scaled", "range", "model"):
        Path(f"{name}16").write_text(Path(name).read_text(), "utf-16", newline="\r\n")
    assert run("scale -r range16 classes16") == Path("scaled").read_text()
    assert run("predict scaled16 model16 -") == run("predict scaled model -")


@posix_only
@pytest.mark.parametrize("words", ["scale classes", "predict -q classes model -"])
def test_output_that_is_cut_short_is_an_error(words, run):
    """Unbuffered, as in many containers, Python reports a short write only by its count."""
    import resource

    run("train classes model")
    limit = 1 << 16
    with open("out", "wb") as file:
        file.seek(limit - 100)
        done = subprocess.run(
            [sys.executable, "-B", "-u", "-m", "fastsvm", *words.split()],
            stdout=file,
            stderr=subprocess.PIPE,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        )
    assert done.returncode == 1 and done.stderr.endswith(b": File too large\n")


@pytest.mark.parametrize("command", COMMANDS)
def test_help_names_every_flag(command, run):
    assert command in run("--help")
    printed = run(command, "--help")
    options = getattr(sys.modules[f"fastsvm._cli.{command}"], "OPTIONS", ())
    assert f"fastsvm {command}" in printed and all(f"  {o.flag}" in printed for o in options)


def test_progress_shows_only_on_a_terminal(monkeypatch, capsys):
    monkeypatch.setattr(console, "_FIRST_SHOWN", 0)
    assert main(["scale", "classes"]) == 0 and "\r" not in capsys.readouterr().err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert main(["scale", "classes"]) == 0 and "\rscaling: 100%" in capsys.readouterr().err


def test_the_commands_import_only_what_they_need():
    script = (
        "import sys; from fastsvm._cli.main import main\n"
        "sys.argv = ['fastsvm', 'scale', 'classes']\n"
        "assert main() == 0 and 'scipy' not in sys.modules\n"
        "assert main(['train', '-b', '1', '-', 'model']) == 0\n"
        "assert main(['predict', 'classes', 'model', 'out']) == 0\n"
        "assert not {'sklearn', 'joblib', 'unittest', 'numpy.f2py.rules'} & sys.modules.keys()\n"
        "import numpy; numpy.testing.assert_equal(numpy.polynomial.Polynomial([1, 2])(3), 7)"
    )
    subprocess.run([sys.executable, "-c", script], input=Path("classes").read_bytes(), check=True)


@posix_only
def test_a_closed_pipe_ends_the_command_quietly_and_keeps_the_model():
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*COMMAND, "train", "classes"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")
    X, y = read_libsvm("classes")
    assert load_libsvm_model("classes.model").score(X, y) > 0.5


@posix_only
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_leaves_no_half_written_file(name, run):
    run("train classes model")
    ending, before = getattr(signal, name), set(Path().iterdir())
    with subprocess.Popen(
        [*COMMAND, "predict", "-", "model", "out"],
        stdin=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(ending, signal.SIG_DFL),
    ) as process:
        process.stdin.write(Path("classes").read_bytes() * 100)  # More than a pipe holds.
        process.stdin.flush()
        assert len(set(Path().iterdir()) - before) == 1
        process.send_signal(ending)
    assert process.returncode == 128 + ending and set(Path().iterdir()) == before


@posix_only
def test_a_long_run_shows_progress_and_ctrl_c_keeps_the_old_model():
    rng = np.random.default_rng(0)
    write_libsvm("noise", rng.random((40_000, 8)).round(2), rng.integers(2, size=40_000))
    Path("model").write_text("old")
    terminal, device = os.openpty()
    command = [*COMMAND, "train", "-c", "1e4", "-g", "5", "noise", "model"]
    default_handler = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(command, stderr=device, preexec_fn=default_handler) as process:
        os.close(device)
        shown = os.read(terminal, 1000)
        process.send_signal(signal.SIGINT)
    os.close(terminal)
    assert b"training: " in shown and process.returncode == -signal.SIGINT
    assert Path("model").read_text() == "old" and not list(Path().glob(".*"))
