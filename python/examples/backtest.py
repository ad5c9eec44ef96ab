# %% [markdown]
# # Choosing a threshold
#
# A thief tries a stolen card with a tiny payment, and then makes a large one. How large is suspicious?
# This back-tests one rule at several thresholds on made-up payments, and then runs the best one live.
#
# Run it as `python backtest.py [PLOT.png]`, or cell by cell in an editor. It needs Polars and matplotlib.

# %%
import random
import sys
from datetime import datetime, timedelta, timezone

import matplotlib.pyplot as plt
import polars as pl

import lisep

START = datetime(2025, 3, 1, tzinfo=timezone.utc)
RULES = """
CREATE EVENT Payment (paid TIMESTAMP, id INT, card TEXT, amount FLOAT) TIME paid;
CREATE STATEMENT fraud AS
  EACH SEQ(Payment(amount < 2) probe, Payment(amount > {threshold}) large) USE LAST WHERE [card] WITHIN 10 min
  DO SELECT large.id, card, large.amount;
"""

# %% A day of payments, with a hundred thefts among them. They need not be in order.
choice = random.Random(1)


def payment(seconds: float, card: int, amount: float, is_theft: bool = False) -> dict[str, object]:
    paid = START + timedelta(seconds=seconds)
    return {"paid": paid, "card": f"card-{card}", "amount": round(amount, 2), "is_theft": is_theft}


rows = [payment(choice.uniform(0, 86_400), choice.randrange(2000), choice.expovariate(1 / 40)) for _ in range(100_000)]
for card in choice.sample(range(2000), 100):
    seconds = choice.uniform(0, 86_400)
    rows.append(payment(seconds, card, 1))
    rows.append(payment(seconds + choice.uniform(5, 500), card, choice.uniform(80, 900), is_theft=True))
payments = pl.DataFrame(rows).with_row_index("id")


# %% One run for each threshold.
def score(threshold: int) -> dict[str, int]:
    alerts = pl.DataFrame(lisep.run(RULES.format(threshold=threshold), payments))
    caught = alerts.join(payments.filter("is_theft"), on="id").height
    return {"threshold": threshold, "thefts missed": 100 - caught, "false alarms": alerts.height - caught}


scores = pl.DataFrame(score(threshold) for threshold in range(50, 401, 25))
best = scores.sort(pl.col("thefts missed") * 5 + pl.col("false alarms"))["threshold"][0]
print(scores)

# %%
figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
for column in ("thefts missed", "false alarms"):
    axes.plot(scores["threshold"], scores[column], marker="o", label=column)
axes.axvline(best, color="grey", linestyle=":", label="best, if a miss costs five false alarms")
axes.set(xlabel="Threshold for the large payment", ylabel="In one day")
axes.legend()
if sys.argv[-1].endswith(".png"):
    figure.savefig(sys.argv[-1])
else:
    plt.show()

# %% The same text runs live, here or under `lisep serve`.
with lisep.Engine(RULES.format(threshold=best)) as engine:
    engine.on("fraud", lambda alert: print(f"{alert['card']} paid {alert['amount']} right after a probe"))
    engine.send("Payment", payment(0, 7, 1) | {"id": 1})
    engine.send("Payment", payment(60, 7, 640) | {"id": 2})
