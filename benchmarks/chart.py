"""Draws the results of compare.py as a bar chart."""

import statistics

TITLES = {"train": "Training", "eval": "Evaluation"}
LABELS = {
    "pixelmill": "pixelmill",
    "pixelmill_first_epoch": "pixelmill, first epoch",
    "mindspore": "MindSpore",
    "turboloader": "TurboLoader",
    "torchvision": "torchvision v2",
    "albumentations": "Albumentations",
    "dali": "DALI (CPU)",
}
ROW, LEFT, BARS = 22, 160, 380


def draw(results, workers):
    """Return an SVG image of the median images per second in each job."""
    jobs = {
        title: {LABELS[k]: statistics.median(v) for k, v in results[job].items() if k in LABELS}
        for job, title in TITLES.items()
        if job in results
    }
    longest = max(rate for rates in jobs.values() for rate in rates.values())
    parts, y = [], 4
    for title, rates in jobs.items():
        y += ROW
        heading = f"{title}: images per second, {workers} workers"
        parts.append(f'<text x="12" y="{y}" font-weight="bold">{heading}</text>')
        for label, rate in sorted(rates.items(), key=lambda item: -item[1]):
            y += ROW
            width = round(BARS * rate / longest)
            colour = "#d9480f" if label.startswith("pixelmill") else "#adb5bd"
            parts += [
                f'<text x="{LEFT - 8}" y="{y}" text-anchor="end">{label}</text>',
                f'<rect x="{LEFT}" y="{y - 13}" width="{width}" height="16" fill="{colour}"/>',
                f'<text x="{LEFT + width + 6}" y="{y}">{rate:,.0f}</text>',
            ]
        y += ROW // 2
    size = f'width="{LEFT + BARS + 60}" height="{y + 4}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])
