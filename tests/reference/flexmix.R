# Writes flexmix.json. Run it from the top of the repository.
library(flexmix)
set.seed(1)
control <- list(minprior = 0, tolerance = 1e-13, iter.max = 20000)
numbers <- function(x) paste0("[", paste(format(c(x), digits = 12), collapse = ", "), "]")
record <- function(name, fit) sprintf(
  '"%s": {"llf": %.8f, "dim": %d, "parameters": %s, "posterior_means": %s}',
  name, logLik(fit), as.integer(fit@df), numbers(parameters(fit)), numbers(colMeans(posterior(fit)))
)
faithful <- stepFlexmix(waiting ~ eruptions, data = read.csv("datasets/faithful.csv"), k = 2,
  concomitant = FLXPmultinom(~ eruptions), control = control, nrep = 5, verbose = FALSE)
articles <- stepFlexmix(art ~ kid5 + ment, data = read.csv("datasets/bioChemists.csv"), k = 2,
  model = FLXMRglm(family = "poisson"), control = control, nrep = 5, verbose = FALSE)
trial <- stepFlexmix(cbind(Deaths, Total - Deaths) ~ Treatment | Center, k = 3,
  data = read.csv("datasets/betablocker.csv"), model = FLXMRglm(family = "binomial"),
  control = control, nrep = 10, verbose = FALSE)
lines <- c(
  sprintf('"flexmix": "%s"', packageVersion("flexmix")),
  record("faithful", faithful), record("bioChemists", articles), record("betablocker", trial)
)
cat("{\n", paste(lines, collapse = ",\n"), "\n}\n", sep = "", file = "tests/reference/flexmix.json")
