"""`python -m uaers_bench`."""

from uaers_bench.cli.main import main

if __name__ == "__main__":
    main(prog_name="uaers-bench")
