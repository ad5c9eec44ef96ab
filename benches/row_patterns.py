"""Three row patterns beside Esper and Flink, and with longer runs."""

import subprocess
import tempfile

from drivers import DRIVE, check_rows, drive, rate
from tables import short, table

EVENTS, FLINK_EVENTS, TURNS = 10_000_000, 2_000_000, 3
MEAN_RUN = 3


def row_patterns() -> str:
    rows = []
    with tempfile.NamedTemporaryFile() as events:
        subprocess.run([DRIVE, "lisep", "write-trades", str(EVENTS), str(MEAN_RUN)], stdout=events, check=True)
        for name in ["v-shape", "rising-run", "alternation"]:
            settings = [(1, MEAN_RUN), (0, MEAN_RUN), (1, 10 * MEAN_RUN)]
            turns = [
                [*(drive("lisep", name, EVENTS, *own) for own in settings), drive("esper", name, EVENTS, events.name)]
                for _ in range(TURNS)
            ]
            ours, alone, longer, theirs = (sorted(own, key=rate)[TURNS // 2] for own in zip(*turns, strict=True))
            peers = {"esper": theirs}
            if name != "alternation":
                peers["flink"] = drive("flink", name, FLINK_EVENTS, events.name)
            for engine, figures in peers.items():
                check_rows(engine, figures, ours, name, settings[0])
            esper, flink = rate(peers["esper"]), short(rate(peers["flink"])) if "flink" in peers else "cannot"
            rates = [*map(short, [rate(ours), rate(alone), esper]), flink]
            ratios = [
                f"**{short(rate(ours) / esper)}**",
                short(rate(alone) / esper),
                f"{rate(ours) / rate(longer):.2f}",
            ]
            rows.append([name, f"{ours['rows']:,}", *rates, *ratios])
    engines = ["LiSEP", "No threads", "Esper", "Flink"]
    return table(["Million events a second", "Rows", *engines, "Times Esper", "With no threads", "At ten times"], rows)
