"""Do chicks follow distinct growth curves, and does the first diet hold them back?"""

import numpy as np

from mixreg import MixtureRegression, datasets, summary_wide

chicks = datasets.load("ChickWeight")
model = MixtureRegression.from_formula(
    "np.log(weight) ~ Time + I(Time**2)", chicks, 3, groups="Chick", gate="~ I(Diet == 'd1')"
)
results = model.fit().relabel([0, 1, 2], ["slow", "steady", "fast"])

print(summary_wide(results, stars=True))
print(results.profile(variables=["Diet"]).round(2))
print(
    results.get_margeff("component_means", at={"Time": 14, "Diet": "d1"})
    .summary_frame()
    .loc["Time"]
)
results.plot_trajectories().savefig("trajectories.png")

# The mean of the logarithm is not the logarithm of the mean.
law = results.get_distribution({"Time": 21, "Diet": ["d1", "d3"]})
print("Expected grams on day 21:", law.expect(np.exp).round())
