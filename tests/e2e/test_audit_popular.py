"""Real packages, from a loopback mirror, must not alarm."""
import base64
import json
import subprocess
import tarfile

import pytest

from audit_support import gate, tools, use_npm_mirror
from harness import BUILD, IN_RIG, PATIENCE

pytest_plugins = ["door_support", "site_support"]

WITH_SCRIPTS = """esbuild@0.21.5 core-js@3.38.1 core-js-pure@3.38.1 husky@4.3.8 protobufjs@7.4.0
    better-sqlite3@11.3.0 bcrypt@5.1.1 sharp@0.33.5 es5-ext@0.10.64 @swc/core@1.7.26
    bufferutil@4.0.8 utf-8-validate@6.0.4 leveldown@6.1.1 msgpackr-extract@3.0.3
    vue-demi@0.14.10""".split()
OTHERS = """lodash@4.17.21 react@18.3.1 express@4.21.0 chalk@5.3.0 axios@1.7.7 commander@12.1.0
    debug@4.3.7 uuid@10.0.0 dayjs@1.11.13 semver@7.6.3 yargs@17.7.2 dotenv@16.4.5 zod@3.23.8
    ws@8.18.0 minimist@1.2.8 js-yaml@4.1.0 tslib@2.7.0 glob@10.4.5 prettier@3.3.3 nanoid@5.0.7
    fs-extra@11.2.0 postcss@8.4.47 jsonwebtoken@9.0.2 @types/node@22.7.4 marked@14.1.2""".split()


@pytest.fixture
def tarballs(scant):
    """Those of the packages and of all that they need, installed once and with no script run."""
    tools(scant, "npm")
    folder = BUILD / "test-npm/popular"
    if not (folder / "installed").exists():
        if IN_RIG:
            pytest.skip("the rig has no network; the pass on qemu installs the packages")
        subprocess.run(["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix",
                        folder, "--cache", folder / "cache", *WITH_SCRIPTS, *OTHERS],
                       check=True, timeout=3 * PATIENCE)
        (folder / "installed").touch()
    entries = json.loads((folder / "node_modules/.package-lock.json").read_text())["packages"]
    sums = {base64.b64decode(entry["integrity"].removeprefix("sha512-")).hex()
            for entry in entries.values() if "integrity" in entry}
    return [folder / f"cache/_cacache/content-v2/sha512/{hex[:2]}/{hex[2:4]}/{hex[4:]}"
            for hex in sums]


@pytest.mark.once
@pytest.mark.slow
def test_forty_popular_packages(scant, tarballs, site):
    for path in tarballs:
        with tarfile.open(path) as archive:
            name = min((name for name in archive.getnames() if name.endswith("/package.json")),
                       key=len)
            site.publish_packed("npm.test", json.load(archive.extractfile(name)), path.read_bytes())
    result = gate(scant, *(f"npm:{spec}" for spec in WITH_SCRIPTS + OTHERS), "--memory", "1G",
                  *use_npm_mirror(scant, site), "--html", scant.root / "report.html")
    print(result.stderr)
    subjects = {subject["subject"][4:]: subject for subject in result.report["subjects"]}
    assert [name for name in subjects if subjects[name]["scripts"]] == WITH_SCRIPTS
    assert [(finding["package"], finding["rule"]) for finding in result.report["findings"]
            if finding["level"] == "high"] == [("husky", "git-hook")]
    assert sum(subject["counts"]["medium"] > 0 for subject in subjects.values()) <= 3
    assert "--door https://github.com/WiseLibs/better-sqlite3/releases/download" in " ".join(
        subjects["better-sqlite3@11.3.0"]["incomplete"])
