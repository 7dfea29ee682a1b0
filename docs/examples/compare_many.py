"""Compare many models with one baseline, and write a page for each.

Usage: python compare_many.py BASELINE MODEL...
"""

import sys
from pathlib import Path

import mldiff

baseline, *models = sys.argv[1:]
pages = Path("reports")
pages.mkdir(exist_ok=True)

verdicts = set()
for number, model in enumerate(models, 1):
    report = mldiff.compare(baseline, model)
    page = pages / f"{number}-{Path(model).stem}.html"
    report.save(page)
    print(f"{report.verdict:<12} {model}  {page}")
    verdicts.add(report.verdict)

sys.exit(2 if "inconclusive" in verdicts else 1 if "different" in verdicts else 0)
