"""Redraws the figures of arXiv:2409.03734 from exact losses, and measures every exponent."""

import argparse
from pathlib import Path

import matplotlib
from paper_exponents import exponent_table
from paper_figures import figures

STYLE = {
    "axes.prop_cycle": matplotlib.cycler(color=["#0072B2", "#D55E00", "#009E73"]),
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "grid.color": "#E8E8E8",
}
TABLE = "exponents.csv"


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results/paper"), help="where to write")
    parser.add_argument("--force", action="store_true", help="replace earlier results")
    options = parser.parse_args(arguments)
    folder, drawn = options.out, figures()
    taken = [name for name in (*drawn, TABLE) if (folder / name).exists()]
    if taken and not options.force:
        parser.error(f"{folder} already holds {taken[0]}. Use another --out, or --force.")

    table = exponent_table()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        table.to_csv(folder / TABLE, index=False)
        with matplotlib.rc_context(STYLE):
            for name, draw in drawn.items():
                draw().savefig(folder / name, dpi=150, pil_kwargs={"compress_level": 3})
    except OSError as error:
        parser.error(f"cannot write {error.filename}: {error.strerror}. Use another --out.")
    print(table.to_string(index=False, na_rep="-", float_format="{:.4g}".format))
    print(f"\nWrote {len(drawn)} figures and {TABLE} to {folder}")


if __name__ == "__main__":
    main()
