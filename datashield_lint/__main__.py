from datashield_lint.cli.main import main

main(prog_name="datashield-lint")
