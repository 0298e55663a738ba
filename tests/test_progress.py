from datashield_lint.progress import note


def test_a_file_name_in_a_note_stays_text(capsys):
    note("cannot read a\x1b[2J##[error]b\n::stop-commands::c.jsonl")
    assert capsys.readouterr().err.splitlines() == [
        r"cannot read a\x1b[2J#\x23[error]b",
        r"\x3a:stop-commands::c.jsonl",
    ]
