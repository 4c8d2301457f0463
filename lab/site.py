"""The files that the lab's servers offer."""

from pathlib import Path
from random import Random

PAGES = [f"/page{number}.html" for number in range(150)]
ASSETS = [f"/asset{number}.png" for number in range(100)]


def write_site(root: Path) -> Path:
    """Write linked pages and their assets, of log-normal sizes, and return `root`."""
    rng = Random(0)
    root.mkdir()
    for page in ["/index.html", *PAGES]:
        links = [f'<a href="{link}">more</a>' for link in rng.sample(PAGES, 5)]
        links += [f'<img src="{asset}">' for asset in rng.sample(ASSETS, 2)]
        (root / page[1:]).write_text("\n".join(links).ljust(int(rng.lognormvariate(8, 0.9))))
    for asset in ASSETS:
        (root / asset[1:]).write_bytes(bytes(int(rng.lognormvariate(7.6, 1.4))))
    return root
