"""Commands in one folder make and remove the same placeholders."""

import os

import pytest

from coterie.tools.sandbox.layout import ROOT, Access, Layout


@pytest.mark.parametrize("protected", [".claude", ".claude/settings.json"])
@pytest.mark.parametrize("looks", range(1, 8))
@pytest.mark.parametrize("change", ["comes", "goes"])
def test_a_placeholder_may_come_or_go_at_any_moment(
    tmp_path, monkeypatch, protected, looks, change
):
    folder, left = tmp_path.resolve() / ".claude", [looks]

    def toggle():
        if os.access(folder, os.F_OK):
            folder.rmdir()
        else:
            folder.mkdir(0o1755)
            os.chmod(folder, 0o1755)

    def counting(look):
        def counted(path, *arguments, **options):
            try:
                return look(path, *arguments, **options)
            finally:
                left[0] -= str(path) == str(folder)
                if left[0] == 0:
                    left[0] = -1
                    toggle()

        return counted

    if change == "goes":
        toggle()
    layout = Layout(True, {ROOT: Access.WRITE})
    with monkeypatch.context() as patch:
        for name in ("stat", "lstat"):
            patch.setattr(os, name, counting(getattr(os, name)))
        layout.protect(folder.parent / protected)
    assert layout.absent == {folder}
