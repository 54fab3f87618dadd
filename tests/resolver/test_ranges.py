import json
import random
import subprocess
from pathlib import Path

import pytest
from support.needs import missing, program

from mlmodelscope.errors import ManifestError
from mlmodelscope.versions import parse_model_version, parse_range, parse_version

PRERELEASES = ["", "", "", "-0", "-1", "-alpha", "-alpha.2", "-alpha.10", "-rc.1"]
ASK_NPM = """
const semver = require(process.argv[1]);
const {ranges, versions} = JSON.parse(require("fs").readFileSync(0));
console.log(JSON.stringify({
  matches: ranges.map(text => new semver.Range(text)).map(range => versions.filter(v => range.test(v))),
  order: [...versions].sort(semver.compare),
}));
"""


def random_partial(rng):
    parts = [rng.choice(["0", "0", "1", "1", "2", "10"]) for _ in range(rng.choice([1, 2, 3, 3]))]
    if rng.random() < 0.25:
        start = rng.randrange(len(parts))
        return ".".join(parts[:start] + [rng.choice("xX*")] * (len(parts) - start))
    if parts == ["0"] * 3:
        # npm takes `>=0.0.0` for `*` by its spelling, and so differs from itself on `>=v0.0.0`.
        return "0.0.0" + rng.choice(PRERELEASES)
    suffix = rng.choice(PRERELEASES) + rng.choice(["", "", "+cu117"]) if len(parts) == 3 else ""
    return rng.choice(["", "", "v"]) + ".".join(parts) + suffix


def random_range(rng):
    def alternative():
        if rng.random() < 0.15:
            return f"{random_partial(rng)} - {random_partial(rng)}"
        operators = ["", "=", "<", "<=", ">", ">=", ">= ", "^", "^", "~", "~>", "~ "]
        return " ".join(rng.choice(operators) + random_partial(rng) for _ in range(rng.choice([1, 1, 2, 3])))

    return rng.choice([" || ", "||"]).join(alternative() for _ in range(rng.choice([1, 1, 2])))


def test_ranges_and_order_agree_with_npm():
    root = subprocess.run([program("npm"), "root", "--global"], capture_output=True, text=True).stdout.strip()
    places = [Path(program("npm")).resolve().parents[1], Path(root, "npm")]
    modules = [place / "node_modules/semver" for place in places] + [Path("/usr/share/nodejs/semver")]
    module = next((module for module in modules if module.exists()), None) or missing("npm's semver module")
    rng = random.Random(1)
    ranges = [random_range(rng) for _ in range(2000)]
    numbers = (0, 1, 2, 3, 10)
    everything = {
        f"{a}.{b}.{c}{pre}" for a in numbers for b in numbers for c in numbers for pre in PRERELEASES
    }
    versions = [*rng.sample(sorted(everything), 120), "0.0.0", "0.0.0-1", "1.0.0-alpha", "2.0.0-rc.1"]
    question = json.dumps({"ranges": ranges, "versions": versions})
    npm = json.loads(
        subprocess.check_output([program("node"), "-e", ASK_NPM, module], input=question.encode())
    )

    assert sorted(versions, key=parse_version) == npm["order"]
    assert 0.3 < sum(map(bool, npm["matches"])) / len(ranges) < 0.95
    for text, expected in zip(ranges, npm["matches"], strict=True):
        assert [version for version in versions if parse_version(version) in parse_range(text)] == expected, (
            text
        )


@pytest.mark.parametrize(
    ("text", "inside", "outside"),
    [
        ("^0.1", "0.1.9", "0.2.0"),
        ("1.12", "1.12.3", "1.13.0"),
        ("1.10", "1.10", "1.1"),
        ("<2", "1.99", "2.1"),
        (">=1.2, <1.13", "1.12", "1.13"),
        (">=1.2,<1.13", "1.2", "1.1.9"),
        ("==1.12.0", "1.12", "1.12.1"),
        ("=> 1.2", "1.2", "1.1"),
        ("=<1.2", "1.2.5", "1.3"),
        ("~> 1.2", "1.2.7", "1.3"),
        (">=1, != 1.12", "1.13", "1.12.3"),
        ("latest", "99", "100.0.0-rc.1"),
        (">=2.0.0-rc.1", "2.0.0-rc.2", "2.1.0-rc.2"),
        (">=2.0.0-rc.1 <2.0.0", "2.0.0-rc.2", "2.0.0"),
        ("2.0.1", "2.0.1+cu117", "2.0.2"),
        ("24.01", "24.1.0", "24.10"),
    ],
)
def test_what_a_range_means(text, inside, outside):
    assert parse_version(inside) in parse_range(text)
    assert parse_version(outside) not in parse_range(text)


@pytest.mark.parametrize(
    "text",
    ["", " ", "1 ||", "~=1.12", "1.2.3.4", "newest", ">=", "> = 1", "1 -", "1.0.0-01", "1" * 300, "\u0661"],
)
def test_a_malformed_range_is_refused(text):
    with pytest.raises(ManifestError, match="is not a version range"):
        parse_range(text)


@pytest.mark.parametrize("text", ["", "latest", "1.x", "1.2.3.4", "1.7.0.post2", "^1", "9" * 5000])
def test_a_malformed_version_is_refused(text):
    with pytest.raises(ManifestError, match="is not a version"):
        parse_version(text)


def test_a_model_without_a_version_is_the_latest_and_no_number():
    unnumbered = parse_model_version("latest")
    assert unnumbered > parse_model_version("9" * 200)
    assert unnumbered in parse_range("latest")
    assert unnumbered not in parse_range(">=1")


def test_spellings_of_one_range_are_equal():
    assert (
        len({str(parse_range(text)) for text in ("1.12", "1.12.x", "~1.12", "~> 1.12.0", "<1.13, >=1.12")})
        == 1
    )
    assert str(parse_range("1.12")) != str(parse_range("1.12.0"))
