# Prints the seconds that flexmix takes on one case, given as JSON. The rows come on standard input.
suppressMessages(library(flexmix))
case <- jsonlite::fromJSON(commandArgs(TRUE)[1])
given <- case$options
data <- read.csv(file("stdin"))
sides <- strsplit(case$formula, "~")[[1]]
if (!is.null(given$trials)) sides[1] <- sprintf("cbind(%s, %s - %s)", sides[1], given$trials, sides[1])
formula <- as.formula(paste(sides[1], "~", sides[2], if (!is.null(given$groups)) paste("|", given$groups)))
offset <- if (!is.null(given$exposure)) log(data[[given$exposure]])
model <- if (is.null(given$shared)) {
  FLXMRglm(family = given$family, offset = offset)
} else {
  FLXMRglmfix(fixed = as.formula(given$shared), family = given$family, varFix = !is.null(given$covariance))
}
gate <- if (given$gate == "~ 1") FLXPconstant() else FLXPmultinom(as.formula(given$gate))
# flexmix stops short of the reference figures at its default tolerance.
control <- list(minprior = 0, tolerance = 1e-9, iter.max = 2000)
set.seed(1)
cat(system.time(stepFlexmix(
  formula, data = data, k = case$K, nrep = case$starts, model = model, concomitant = gate,
  control = control, verbose = FALSE
))[["elapsed"]])
