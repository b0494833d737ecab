from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snakemake_executor_plugin_gpuslurm.discovery.load import load_site
from snakemake_executor_plugin_gpuslurm.errors import UserError
from snakemake_executor_plugin_gpuslurm.model.request import Request
from snakemake_executor_plugin_gpuslurm.model.site import GpuType, Route
from snakemake_executor_plugin_gpuslurm.placement.place import place_request
from snakemake_executor_plugin_gpuslurm.sites.validate import TOP_KEYS

FORMAT_1 = Path(__file__).with_name("format-1.yaml")
HAZEL = "extends: hazel\n"


@pytest.fixture
def load_text(tmp_path):
    def load_text(content):
        path = tmp_path / "lab.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_site(str(path))

    return load_text


def test_format_1_file_loads():
    site = load_site(str(FORMAT_1))
    assert (site.name, site.account, site.cuda) == ("smith-lab", "0012345", (12, 10))
    assert list(site.routes) == ["lab", "short", "short-partners", "gpu", "cpu", "cpu-long"]
    assert (site.routes["cpu"].partition, site.routes["cpu"].max_runtime) == ("compute", 2880)
    assert (site.routes["lab"].max_runtime, site.routes["lab"].max_mem) == (120, 512_000)
    assert "p100" not in site.gpu_types
    assert (site.modules.gpu, site.modules.mpi) == (("cuda/12.8",), ("openmpi",))
    assert site.binds == ("/scratch", "/data:/data:ro")
    assert site.resource_names == {"ngpu": "gpus", "queue": "ignore"}
    assert set(place_request(Request(gpus=1, gpumem=150_000, runtime=60), site).placements[0].flags) >= {
        "--account=0012345",
        "--partition=smith_gpu",
        "--qos=smith",
        "--gres=gpu:nvidia_b200:1",
        "--hint=nomultithread",
    }


@pytest.mark.parametrize(
    "transform",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: f"---\n{text}...\n",
        lambda text: text.replace("\n", " \t\n"),
        lambda text: text.replace("account:", "Account:").replace("max_runtime", "MAX-RUNTIME"),
        lambda text: text.replace("extends: hazel", "Extends: ' Hazel '"),
        lambda text: text.replace("[a100, h100, b200]", "A100, H100 B200"),
        lambda text: text.replace("[h100, a100]", "h100, a100").replace("[cuda/12.8]", "cuda/12.8"),
        lambda text: text.replace("2:00:00", "2 hours").replace("500GB", "500 g"),
        lambda text: text.replace("binds:", "gpu_flag: GRES\ntitle:\nbinds:\n  -"),
    ],
)
def test_encoding_and_formatting_do_not_change_the_site(load_text, transform):
    assert load_text(transform(FORMAT_1.read_text())) == load_text(FORMAT_1.read_text())


@pytest.mark.parametrize("account", ["0123", "1e3", "1_000", "0x1F", "no", "12:30", "2024-01-02", "1.10"])
def test_account_is_read_as_a_string(load_text, account):
    assert load_text(f"{HAZEL}account: {account}").account == account


@pytest.mark.parametrize(
    ("line", "parts"),
    [
        ("acount: x", ["acount: no such key", "Did you mean account?", "Allowed: extends, format"]),
        ("origin: x\nroutes: {a: {qoss: x}}", ["routes.a.qoss", "Did you mean qos?"]),
        ("<<: {recognise: x}", ["`key: value` lines"]),
        ("partition: x", ["belongs to a route"]),
        ("gpu_flag: gress", ["Did you mean gres?", "gres, gpus, gpus-per-node, none"]),
        ("routes: {a: {cards: [h1000]}}", ["routes.a.cards", "Did you mean h100?"]),
        ("routes: {a: {cards: [all, a100]}}", ["either `all` or"]),
        ("routes: {a: {max_runtime: 2:00}}", ["routes.a.max_runtime", "02:00:00"]),
        ("routes: {a: {max_runtime: 99999d}}", ["ten years"]),
        ("routes: {a: {max_mem: 100}}", ["with its unit"]),
        ("routes: {a: {min_gpus: 4, max_gpus: 2}}", ["below min_gpus"]),
        ("routes: [a]", ["`key: value` lines"]),
        ("cards: {x: {memory: 99999TB}}", ["cards.x.memory", "check the unit"]),
        ("cards: {x: {per_node: 99999999999}}", ["1000000"]),
        ("cards: {A100: {per_node: 2}}", ["has a100"]),
        ("cards: {h2000: null}", ["nothing to remove", "Did you mean h200?"]),
        ("prefer: [h1000]", ["Did you mean h100?"]),
        ("resource_names: {ngpu: gpuss}", ["Did you mean gpus?"]),
        ("flags: [-C x]", ["long option"]),
        ("flags: [--wait]", ["reserved by gpuslurm"]),
        ("omit: [--mem=3]", ["with no value"]),
        ("account: [a, b]", ["one value"]),
        ("account:x", ["space after the colon"]),
        ("format: 2", ["format 2", "upgrade"]),
        ("Extends: euler", ["also on line 1"]),
        ("\taccount: x", ["spaces, not tabs"]),
    ],
)
def test_error_has_file_line_and_hint(load_text, line, parts):
    with pytest.raises(UserError) as raised:
        load_text(HAZEL + line)
    location = f"lab.yaml, line {2 + line.count(chr(10))}: "
    assert [part for part in [location, *parts] if part not in str(raised.value)] == [], raised.value


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("content", "part"),
    [
        ("# nothing", "empty"),
        ("- a", "`key: value`"),
        ("a: 1\n---\nb: 2", "no `---`"),
        ("title: Z\xfcrich".encode("latin-1"), "Save it as UTF-8"),
        ("extends: hazl", "Did you mean hazel?"),
        ("extends: gone.yaml", "is not a file"),
        ("extends:", "write one bundled name"),
        ("extends: lab.yaml", "in a cycle: lab.yaml -> lab.yaml"),
        ("routes: {a: {cards: [a100]}}", "Add `extends`"),
        pytest.param("#" * 300_000, "over 200 kB", id="large"),
        pytest.param("a: " + "[" * 100_000, "nest", id="deep"),
        pytest.param(ALIAS_BOMB, "aliases", id="aliases"),
        ("a: &a [*a]", "aliases"),
    ],
)
def test_invalid_files_raise_user_error(load_text, content, part):
    with pytest.raises(UserError, match=r"lab\.yaml") as raised:
        load_text(content)
    assert part in str(raised.value)


def test_extends_path_is_relative_to_the_file(load_text, tmp_path):
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared/group.yaml").write_text("extends: base.yaml\naccount: group")
    (base := tmp_path / "shared/base.yaml").write_text(f"{HAZEL}account: base\nbinds: /data")
    site = load_text("extends: shared/group.yaml")
    assert (site.name, site.account, site.binds, site.gpu_type) == ("lab", "group", ("/data",), "required")
    base.write_text(f"{HAZEL}bindz: /data")
    with pytest.raises(UserError, match=r"base\.yaml, line 2: bindz"):
        load_text("extends: shared/group.yaml")
    base.write_text("extends: ../lab.yaml")
    with pytest.raises(UserError, match=r"lab\.yaml -> group\.yaml -> base\.yaml -> lab\.yaml"):
        load_text("extends: shared/group.yaml")


def test_route_is_removed_with_its_last_gpu_type(load_text):
    site = load_text("extends: euler\ncards: {gtx_1080: ~, gtx_1080_ti: ~, nvidia_rtx_pro_6000: ~, v100: ~}")
    assert list(site.routes) == ["gpu", "cpu"]
    assert "v100" not in site.routes["gpu"].gpu_types


_KEYS = st.sampled_from(
    sorted({*TOP_KEYS, *Route.list_file_keys(), *GpuType.list_file_keys(), "a100", "gpu", "<<"})
)
_VALUES = st.recursive(
    st.sampled_from(["null", "''", "0", "1", "all", "a100", "2h", "4GB", "--x", "--gres=a", "true"]),
    lambda inner: (
        st.lists(inner, max_size=2).map(lambda items: f"[{', '.join(items)}]")
        | st.dictionaries(_KEYS, inner, max_size=2).map(
            lambda d: f"{{{', '.join(map(': '.join, d.items()))}}}"
        )
    ),
    max_leaves=4,
)
_TEMPLATES = [
    "%s: %s",
    "routes: {gpu: {%s: %s}}",
    "cards: {a100: {%s: %s}}",
    "routes: {%s: %s}",
    "cards: {%s: %s}",
]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.sampled_from(_TEMPLATES), _KEYS, _VALUES)
def test_arbitrary_file_gives_a_site_or_an_error_with_its_path(tmp_path_factory, template, key, value):
    (path := tmp_path_factory.getbasetemp() / "any.yaml").write_text(HAZEL + template % (key, value))
    try:
        assert load_site(str(path)).origin == str(path)
    except UserError as error:
        assert str(path) in str(error)
