"""Do crabs' proportions reveal their sex and colour form, and does size tell the classes apart?"""

from mixreg import MixtureRegression, datasets

crabs = datasets.load("crabs")
# Three measures given the carapace's length. The model sees neither sex nor colour form.
model = MixtureRegression.from_formula("FL + RW + CW ~ CL", crabs, 4, covariance="tied")
results = model.fit()

print(f"Entropy {results.entropy:.2f}")
print(results.classification_table().round(2).to_string())
print(results.profile(crabs, ["sex", "sp", "CL"]).round(2))
print(results.get_margeff("weights").summary())
results.plot_pairs().savefig("latent-classes.png")
results.plot_posteriors().savefig("latent-posteriors.png")
