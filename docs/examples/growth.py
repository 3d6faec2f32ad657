"""Are the chicks' growth classes real, or do chicks just differ? And how will one go on?"""

from mixreg import datasets, select_model

chicks = datasets.load("ChickWeight").assign(weeks=lambda d: d.Time / 7)
selection = select_model(
    "np.log(weight) ~ weeks + I(weeks**2)",
    chicks,
    k_components=range(1, 6),
    groups="Chick",
    gate="~ 1",
    covariance="tied",
    random=[None, "~ weeks"],
)
print(selection.table.pivot_table("bic", "k_components", "random").round(1))
results = selection.best
print(results.summary())
results.plot_trajectories().savefig("growth.png")

# Two weeks of a chick's own weighings narrow its forecast for the third.
last_day, history = {"Chick": [21], "weeks": [3.0]}, chicks[chicks.weeks <= 2]
print("A new chick:", results.get_distribution(last_day).interval(0.9))
print("Chick 21:   ", results.get_distribution(last_day, history=history).interval(0.9))
