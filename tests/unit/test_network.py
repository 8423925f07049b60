import json

import pytest

from tfmatrix.errors import InputError
from tfmatrix.network import CA_CHUNK, Network, read_network


def pem(body, kind="CERTIFICATE"):
    return f"-----BEGIN {kind}-----\n{body}\n-----END {kind}-----"


def test_settings_come_from_the_files_of_pip_conda_and_netrc(tmp_path):
    (tmp_path / ".pip").mkdir()
    (tmp_path / ".pip/pip.conf").write_text(
        "\ufeff[global]\r\nindex_url = https://m.example/simple\r\nproxy = http://p.example:3128\r\n"
        "extra-index-url =\r\n  https://a.example/s\r\n  https://b.example/s\r\n"
    )
    (tmp_path / ".condarc").write_text("channel_alias: https://c.example/\n")
    (tmp_path / ".netrc").write_text("machine m.example login me password p@ss/1\n")
    env = {"HOME": str(tmp_path), "HTTPS_PROXY": "http://q.example:8080", "no_proxy": ".example"}
    assert read_network(env).environment() == {
        "PIP_INDEX_URL": "https://me:p%40ss%2F1@m.example/simple",
        "PIP_EXTRA_INDEX_URL": "https://a.example/s https://b.example/s",
        "CONDA_FORGE_URL": "https://c.example/conda-forge",
        **dict.fromkeys(["http_proxy", "HTTP_PROXY"], "http://p.example:3128"),
        **dict.fromkeys(["https_proxy", "HTTPS_PROXY"], "http://q.example:8080"),
        **dict.fromkeys(["no_proxy", "NO_PROXY"], ".example"),
    }
    assert read_network(env | {"PIP_INDEX_URL": "http://e.example"}).index_url == "http://e.example"


def test_a_broken_pip_conf_is_named_and_not_quoted(tmp_path):
    (tmp_path / "pip.conf").write_text("index-url = https://me:hunter2@m.example\n")
    with pytest.raises(InputError, match=r"pip\.conf is not valid") as caught:
        read_network({"HOME": str(tmp_path), "PIP_CONFIG_FILE": str(tmp_path / "pip.conf")})
    assert "hunter2" not in str(caught.value)


def test_a_large_bundle_is_split_and_its_private_key_stays_behind(tmp_path):
    certificates = [pem(f"{index:04}" * 400) for index in range(100)]
    (tmp_path / "ca.pem").write_text("\n".join([pem("KEY", "PRIVATE KEY"), *certificates]))
    env = {"HOME": str(tmp_path), "REQUESTS_CA_BUNDLE": str(tmp_path / "ca.pem")}
    arguments = read_network(env).build_arguments()
    chunks = [value for name, value in arguments.items() if name.startswith("CA_BUNDLE")]
    assert all(len(chunk) <= CA_CHUNK + 1 for chunk in chunks)
    assert all(certificate in "".join(chunks) for certificate in certificates)
    assert "PRIVATE KEY" not in "".join(chunks)


@pytest.mark.parametrize(
    "private",
    ["p%40ssword", "p@ssword", "mirror.corp", "proxy.corp", "tok-0123456789abcdef", "unknown-pw"],
)
def test_logs_lose_mirrors_proxies_and_passwords(private):
    network = Network(
        index_url="https://me:p%40ssword@mirror.corp/simple",
        conda_url="https://mirror.corp/t/tok-0123456789abcdef/conda-forge",
        proxies={"https_proxy": "proxy.corp:3128"},
    )
    log = (
        f"GET {network.index_url}/six/ as p@ssword through proxy.corp failed; "
        "/t/tok-0123456789abcdef/x.conda and https://u:unknown-pw@other.example failed too"
    )
    assert private in log
    assert private not in network.redact(log) + repr(network)
    assert network.redact(log).endswith("failed too")


@pytest.mark.parametrize("password", ["Pa[ss", "Pa#ss", "Pa/ss", "Pa@ss"])
def test_a_proxy_from_dockers_settings_is_used_and_masked_whatever_its_password(tmp_path, password):
    proxy = f"http://bob:{password}@proxy.corp:3128"
    (tmp_path / "config.json").write_text(
        json.dumps({"proxies": {"default": {"httpsProxy": proxy}}})
    )
    network = read_network({"HOME": str(tmp_path), "DOCKER_CONFIG": str(tmp_path)})
    assert network.environment()["HTTPS_PROXY"] == proxy
    assert network.redact(f"{password} refused by proxy.corp") == "*** refused by ***"
