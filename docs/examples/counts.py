"""Who publishes during a doctorate, and are those who do not a class apart?"""

from mixreg import datasets, select_model, summary_wide

students = datasets.load("bioChemists")
selection = select_model(
    "art ~ 1",
    students,
    k_components=[1, 2],
    shared="~ fem + kid5 + ment",
    family=["poisson", "negative-binomial"],
    zero_inflated=[False, True],
)
print(selection.summary())

poisson, best = selection.results[0], selection.best
print(summary_wide([poisson, best], model_names=["Poisson", "Best"]))
print(best.get_margeff().summary())
poisson.plot_diagnostics().savefig("counts-poisson.png")
best.plot_diagnostics().savefig("counts-best.png")
