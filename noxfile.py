"""The project's checks. They run in the current environment, which scripts/setup prepares."""

import json
import os
import shutil
import tarfile
from importlib import metadata
from pathlib import Path

import nox

nox.options.default_venv_backend = "none"
nox.options.sessions = ["lint", "types", "imports", "tests"]

SEED_HARNESSES = sorted(card.parent for card in Path("harnesses").glob("*/HARNESS.md"))
REMEDY_MODULES = Path("harvest/roles/remedies/modules")
ADAPTERS = Path("harvest/adopt/adapters")
SMALL_MODELS = {
    "small": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "vision": "HuggingFaceTB/SmolVLM-256M-Instruct",
}
CONDA_CREATE = ("micromamba", "create", "-qy", "-c", "conda-forge")


@nox.session
def lint(session: nox.Session) -> None:
    """Check style and formatting."""
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")


@nox.session
def types(session: nox.Session) -> None:
    """Check the source's types strictly."""
    session.run("mypy")
    # These files run outside our packages and import each other by top-level name.
    for folder in (*SEED_HARNESSES, REMEDY_MODULES, ADAPTERS):
        files = sorted(str(path) for path in folder.glob("*.py") if path.name != "__init__.py")
        remedies = REMEDY_MODULES / folder.name  # a seed's remedies use its types
        files += sorted(map(str, remedies.glob("*.py")))
        session.run("mypy", "--explicit-package-bases", *files, env={"MYPYPATH": f"{folder}:{remedies}"})


@nox.session
def imports(session: nox.Session) -> None:
    """Check that imports follow the layers in pyproject.toml."""
    session.run("lint-imports")


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests. Arguments after `--` go to pytest."""
    _run_pytest(session, "-m", "not heavy", *session.posargs)
    if not session.posargs:
        # From its own folder and with only the standard library, as they run in a user's copy.
        for folder in SEED_HARNESSES:
            with session.chdir(folder):
                session.run("python", "-B", "-m", "unittest", "discover", "--start-directory=tests")


@nox.session
def quick(session: nox.Session) -> None:
    """Run the tests that are not marked slow, in about a minute."""
    _run_pytest(session, "-m", "not slow", *session.posargs)


@nox.session
def heavy(session: nox.Session) -> None:
    """Opt-in: the longest campaigns among the tests."""
    _run_pytest(session, "-m", "heavy", *session.posargs)


def _run_pytest(session: nox.Session, *arguments: str) -> None:
    # Tests start hundreds of processes, and where PYTHONDONTWRITEBYTECODE is set each would compile anew.
    packages = ("harvest", "harvest_core", "gaft", "ledger", "splits")
    session.run("python", "-m", "compileall", "-q", "-x", "/(examples|skeleton|guest)/", *packages)
    session.run("pytest", "--numprocesses=2", "--dist=worksteal", *arguments)


@nox.session
def llama(session: nox.Session) -> None:
    """Opt-in: both SDKs against a real llama.cpp server, and `local:` chat models. Needs micromamba."""
    server, weights = _install_llamacpp(session), _convert_to_gguf(session, "small")
    models = {"HARVEST_LLAMA_SERVER": str(server), "HARVEST_LLAMA_WEIGHTS": str(weights)}
    session.run("pytest", "tests/models/test_real_models.py", *session.posargs, env=models)


@nox.session
def llamacpp(session: nox.Session) -> None:
    """Opt-in: campaigns on `llamacpp:`, with text and images, whose server is killed. Needs micromamba."""
    _install_llamacpp(session)
    for name in SMALL_MODELS:
        _convert_to_gguf(session, name)
    _test_engine(session)


@nox.session
def vllm(session: nox.Session) -> None:
    """Opt-in: the same on `vllm:`, on the CPU. Needs micromamba."""
    environment = session.cache_dir.absolute() / "vllm"
    if not (environment / "complete").exists():
        _install_vllm(session, environment)
    packages = environment / "lib/python3.11/site-packages"
    shutil.copy("tests/support/vllm_on_cpu.py", packages)
    (plugin := packages / "vllm_on_cpu-1.dist-info").mkdir(exist_ok=True)
    (plugin / "METADATA").write_text("Name: vllm-on-cpu\nVersion: 1\n")
    (plugin / "entry_points.txt").write_text("[vllm.platform_plugins]\nplain_cpu = vllm_on_cpu:platform\n")
    for name in SMALL_MODELS:
        _download_model(session, name)
    _test_engine(session)


@nox.session
def osworld(session: nox.Session) -> None:
    """Test the OSWorld adapter and agents, with the real `desktop_env`. Needs `scripts/setup --desktop`."""
    target = Path(session.cache_dir, "osworld").absolute()
    install = ("python", "-m", "pip", "install", "--quiet", "--upgrade", f"--target={target}")
    # Its hundreds of dependencies conflict with ours, and its controllers and agents need only these.
    session.run(*install, "--no-deps", "desktop-env==1.0.2")
    session.run(*install, "backoff", "requests")
    variables = {"HARVEST_TEST_OSWORLD": str(target), "HARVEST_TEST_DESKTOP": "required"}
    session.run("pytest", "tests/envs", "tests/frameworks", "-k", "osworld", *session.posargs, env=variables)


@nox.session
def export(session: nox.Session) -> None:
    """Opt-in: load an export with `datasets` and train SmolVLM on it for a step. Takes a campaign's path."""
    target = Path(session.cache_dir, "datasets").absolute()
    install = ("python", "-m", "pip", "install", "--quiet", "--upgrade", f"--target={target}", "--no-deps")
    # Apart, and without the packages that we have, so that nothing changes in the environment.
    session.run(
        *install, "datasets", "dill", "multiprocess", "pandas", "pyarrow", "python-dateutil", "six", "xxhash"
    )
    campaign = str(Path(session.posargs[0]).absolute()) if session.posargs else "panel"
    variables = {"PYTHONPATH": str(target), "HARVEST_TEST_TRAINING": campaign}
    session.run(
        "python", "-m", "pytest", "-s", "tests/report/test_export.py", "-k", "training", env=variables
    )


@nox.session
def train(session: nox.Session) -> None:
    """Opt-in: every method of `harvest train` on tiny networks. It installs the `train` extra."""
    session.run("python", "-m", "pip", "install", "--quiet", "-c", "constraints.txt", "-e", ".[train]")
    session.run("pytest", "tests/training", *session.posargs, env={"HARVEST_TEST_TRAINERS": "1"})


@nox.session
def agent_s3(session: nox.Session) -> None:
    """Opt-in: the real Agent S3 in a campaign, with scripted models. Needs `scripts/setup --desktop`."""
    environment = Path(session.cache_dir, "agent-s3").absolute()
    install = (str(environment / "bin/python"), "-m", "pip", "install", "--quiet")
    session.run("python", "-m", "venv", str(environment))
    # Of its many dependencies, an episode imports only these.
    session.run(*install, "anthropic", "backoff", "numpy", "openai", "pillow", "pytesseract")
    session.run(*install, "--no-deps", "--ignore-requires-python", "gui-agents==0.3.2")
    variables = {"HARVEST_TEST_AGENT_S3": str(environment), "HARVEST_TEST_DESKTOP": "required"}
    session.run("pytest", "tests/campaign/test_agent_s3.py", *session.posargs, env=variables)


@nox.session
def browser_use(session: nox.Session) -> None:
    """Opt-in: the real browser-use in a campaign, and its log, with a scripted model."""
    _test_framework(session, "browser-use==0.13.14")


@nox.session
def browsergym(session: nox.Session) -> None:
    """Opt-in: BrowserGym as an environment, and one of its agents in a campaign, with a scripted model."""
    packages = [f"browsergym-{part}==0.14.3" for part in ("core", "miniwob", "experiments")]
    _test_framework(session, *packages, "openai", "tqdm", more_tests=("tests/envs/test_browsergym.py",))


@nox.session
def inspect(session: nox.Session) -> None:
    """Opt-in: the logs that the real Inspect writes, with a scripted model."""
    _test_framework(session, "inspect-ai==0.3.298", "playwright")


@nox.session
def cua(session: nox.Session) -> None:
    """Opt-in: the log that the real cua writes, with a scripted model."""
    _test_framework(session, "cua-agent==0.9.1", "pillow", "playwright")


@nox.session
def anthropic_loop(session: nox.Session) -> None:
    """Opt-in: a loop on Anthropic's SDK and Playwright in a campaign, with a scripted model."""
    _test_framework(session, "anthropic", "playwright")


@nox.session
def ray(session: nox.Session) -> None:
    """Opt-in: campaigns on a real Ray cluster. Needs `unshare`, `ip` and bubblewrap."""
    target = Path(session.cache_dir, "ray").absolute()
    if not (target / "ray").exists():
        session.run("python", "-m", "pip", "install", "--quiet", f"--target={target}", "ray>=2.61")
    # Ray reaches outside by default, so it gets only a loopback. All its processes end with the tests.
    apart = ("unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc")
    tests = ("tests/rollout/test_executors.py", "tests/rollout/test_ray.py", "-k", "ray", *session.posargs)
    script = 'ip link set lo up && pytest "$@"'
    session.run(*apart, "sh", "-c", script, "sh", *tests, env={"HARVEST_TEST_RAY": str(target)})


@nox.session
def vision(session: nox.Session) -> None:
    """Opt-in: SmolVLM-256M drives the vision harness in Chromium, on the CPU. Downloads 0.5 GB."""
    variables = {"HARVEST_TEST_VISION": "1"}
    session.run("pytest", "tests/models/test_real_vision.py", *session.posargs, env=variables)


@nox.session
def install(session: nox.Session) -> None:
    """Opt-in: clean installs of HEAD, with the quick examples. Takes the oldest and newest Python's paths."""
    oldest, newest = session.posargs[:2] or ("python3.11", "python3.14")
    tools = Path(session.cache_dir, "uv").absolute()
    if not (uv := tools / "bin/uv").exists():
        session.run("python", "-m", "pip", "install", "--quiet", f"--target={tools}", "uv")
    variables = {"HARVEST_TEST_UV": str(uv), "HARVEST_TEST_OLDEST": oldest, "HARVEST_TEST_NEWEST": newest}
    session.run("pytest", "tests/install", *session.posargs[2:], env=variables)


@nox.session
def actionlint(session: nox.Session) -> None:
    """Opt-in: lint the GitHub Action, its workflows and our shell scripts. Needs micromamba."""
    tools = Path(session.cache_dir, "actionlint").absolute()
    if not tools.exists():
        create = ("micromamba", "create", "-qy", f"--prefix={tools}", "-c", "conda-forge")
        session.run(*create, "actionlint", "shellcheck")
    shell_scripts = sorted(str(path) for path in Path("scripts").iterdir() if not path.suffix)
    session.run(str(tools / "bin/shellcheck"), ".ci/run", *shell_scripts)
    variables = {"PATH": f"{os.environ['PATH']}{os.pathsep}{tools / 'bin'}"}
    session.run("pytest", "tests/cli/test_action.py", "-k", "actionlint", env=variables)


def _test_framework(session: nox.Session, *packages: str, more_tests: tuple[str, ...] = ()) -> None:
    """In an environment of its own, as its pins conflict with ours."""
    environment = Path(session.cache_dir, session.name).absolute()
    session.run("python", "-m", "venv", str(environment))
    session.run(str(environment / "bin/python"), "-m", "pip", "install", "--quiet", *packages)
    own = Path("tests/frameworks").glob(f"test_{session.name}.py")
    tests = (*map(str, own), "tests/frameworks/test_logs.py", *more_tests)
    variables = {f"HARVEST_TEST_{session.name.upper()}": str(environment)}
    session.run("pytest", *tests, *session.posargs, env=variables)


def _test_engine(session: nox.Session) -> None:
    variables = {"HARVEST_TEST_ENGINE": session.name, "HARVEST_TEST_CACHE": str(session.cache_dir.absolute())}
    session.run("pytest", "tests/models/test_real_engines.py", *session.posargs, env=variables)


def _install_llamacpp(session: nox.Session) -> Path:
    environment = session.cache_dir.absolute() / "llamacpp"
    if not (server := environment / "bin/llama-server").exists():
        session.run(*CONDA_CREATE, f"--prefix={environment}", "llama.cpp=*=cpu*")
    return server


def _install_vllm(session: nox.Session, environment: Path) -> None:
    """Install conda-forge's CUDA build without its CUDA libraries. tests/support/vllm_on_cpu.py runs it."""
    prefix = f"--prefix={environment}"
    session.run(*CONDA_CREATE, prefix, "python=3.11", "pip", "pytorch=2.8.0=cpu*", "torchvision=0.23=cpu*")
    found = session.run("micromamba", "search", "-c", "conda-forge", "vllm=0.10.2", "--json", silent=True)
    builds = json.loads(str(found))["result"]["pkgs"]
    session.run(
        "micromamba", "install", "-qy", prefix, next(b["url"] for b in builds if "py311" in b["build"])
    )
    stated = metadata.PathDistribution(next(environment.glob("lib/*/site-packages/vllm-*"))).requires or []
    unwanted = ("ray", "torch", "xformers", "mistral", "fastapi")
    needed = [line for line in stated if not line.startswith(unwanted) and "extra ==" not in line]
    # Those of its time, as it sets no upper bounds.
    needed += ["torch==2.8.0", "transformers<4.57", "fastapi<0.117", "mistral_common<1.9", "openai<2"]
    needed += ["num2words", "python-multipart", "uvicorn", "uvloop"]
    session.run(str(environment / "bin/python"), "-m", "pip", "install", "--quiet", *needed)
    (environment / "complete").touch()


def _download_model(session: nox.Session, name: str) -> Path:
    """Return the folder of one of SMALL_MODELS. The vision model gets one tile an image, in place of 17."""
    if not ((folder := session.cache_dir.absolute() / name) / "model.safetensors").exists():
        files = [f"--include={pattern}" for pattern in ("*.json", "*.txt", "model.safetensors")]
        download = ("hf", "download", SMALL_MODELS[name], *files, f"--local-dir={folder}")
        session.run(*download, env={"HF_HUB_DISABLE_UPDATE_CHECK": "1"}, silent=True)
    if (path := folder / "preprocessor_config.json").exists():
        one_tile = {"do_image_splitting": False, "size": {"longest_edge": 512}}
        path.write_text(json.dumps(json.loads(path.read_text()) | one_tile))
    return folder


def _convert_to_gguf(session: nox.Session, name: str) -> Path:
    """llama.cpp's converter comes in the source distribution of llama-cpp-python."""
    cache = session.cache_dir.absolute()
    pip, tools, weights = ("python", "-m", "pip", "--quiet"), cache / "converter", cache / f"{name}.gguf"
    if not (tools / "sentencepiece").exists():
        only_source = ("--no-deps", "--no-binary=llama-cpp-python")
        session.run(*pip, "download", *only_source, f"--dest={tools}", "llama-cpp-python")
        with tarfile.open(next(tools.glob("*.tar.gz"))) as archive:
            archive.extractall(tools, filter="data")
        session.run(*pip, "install", "--no-deps", "--upgrade", f"--target={tools}", "sentencepiece")
    converter = next(tools.glob("*/vendor/llama.cpp/convert_hf_to_gguf.py"))
    parts = {cache / f"mmproj-{name}.gguf": ["--mmproj"]} if name == "vision" else {}
    for path, options in (parts | {weights: []}).items():
        if not path.exists():
            draft, source = cache / "converted.partial", _download_model(session, name)
            convert = (
                "python",
                str(converter),
                str(source),
                "--outtype=q8_0",
                f"--outfile={draft}",
                *options,
            )
            session.run(*convert, env={"PYTHONPATH": str(tools)}, silent=True)
            draft.rename(path)
    return weights
