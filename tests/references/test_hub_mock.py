"""The Hub's own client takes the mock for the Hub."""

from pathlib import Path

import pytest
from hub_mock import TOKEN, serve_hub

pytestmark = pytest.mark.heavy
FILES = {"README.md": b"# Birds", "data/a b.parquet": bytes(range(200)), "data/c.zip": b"PK"}


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with serve_hub(monkeypatch, tmp_path) as hub:
        yield hub


def test_the_client_lists_and_downloads(hub):
    import huggingface_hub as client

    commit, hub.page_size = hub.commit("o/birds", FILES), 2
    assert client.dataset_info("o/birds").sha == commit
    assert client.list_repo_files("o/birds", repo_type="dataset") == list(FILES)
    for name, content in FILES.items():
        path = client.hf_hub_download("o/birds", name, repo_type="dataset")
        assert Path(path).read_bytes() == content
    files = client.HfFileSystem(endpoint=hub.url, skip_instance_cache=True)
    assert files.cat_file("datasets/o/birds/data/a b.parquet", 5, 9) == bytes([5, 6, 7, 8])


def test_the_client_knows_each_refusal(hub, monkeypatch):
    import huggingface_hub as client
    from huggingface_hub import errors

    hub.commit("o/gated", FILES, access="gated")
    with pytest.raises(errors.RepositoryNotFoundError):
        client.dataset_info("o/none")
    with pytest.raises(errors.RevisionNotFoundError):
        client.dataset_info("o/gated", revision="v2")
    with pytest.raises(errors.GatedRepoError):
        client.hf_hub_download("o/gated", "README.md", repo_type="dataset")
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    with pytest.raises(errors.EntryNotFoundError):
        client.hf_hub_download("o/gated", "none.md", repo_type="dataset")
