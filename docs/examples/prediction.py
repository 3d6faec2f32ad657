"""How hard will a head be accelerated at each moment of a crash, and how sure can we be?"""

import pandas as pd

from mixreg import datasets, fit_ensemble, select_model

crash = datasets.load("mcycle")
known, new = crash[crash.index % 4 > 0], crash[crash.index % 4 == 0]
ensemble = fit_ensemble("accel ~ times", known)
print(ensemble.summary())
ensemble.plot_density().savefig("prediction.png")

single = select_model("accel ~ times", known, k_components=range(1, 7)).best
laws = {"ensemble": ensemble.get_distribution(new), "BIC's pick": single.get_distribution(new)}
scores = {
    name: {"log density": law.logpdf(new.accel).mean(), "CRPS": law.crps(new.accel).mean()}
    for name, law in laws.items()
}
print(pd.DataFrame(scores).round(2))

# Long after the last measurement, the ensemble stays within reach of what it has seen.
print(ensemble.get_distribution({"times": [30, 500]}).interval(0.9))
