import pytest


@pytest.fixture(autouse=True)
def scanning(home, monkeypatch):
    """These tests run with riffd's default, which is to scan."""
    home.scan_for_secrets()
    monkeypatch.delenv("RIFFD_SECRETS__SCAN")
