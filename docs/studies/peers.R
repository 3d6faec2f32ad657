# Rscript peers.R PEER DATA.csv LARGEST_K, with the columns y, x and, for "grouped", id.
# Prints one line per K: its llf, whether the fit is sound, and the seconds of the whole sweep.
arguments <- commandArgs(trailingOnly = TRUE)
peer <- arguments[1]
data <- read.csv(arguments[2])
ks <- seq_len(as.integer(arguments[3]))
package <- if (peer == "meteorits") peer else "flexmix"
if (!suppressMessages(require(package, character.only = TRUE))) quit(status = 3)
set.seed(1)

# Sound: three expected rows per mean and variance parameter, and 1% of the OLS residuals' spread.
least_spread <- 0.01 * summary(lm(y ~ x, data))$sigma
describe <- function(llf, posterior, spread) {
  c(llf, all(colSums(posterior) >= 9) && all(spread >= least_spread))
}

fit <- function(k) {
  if (peer == "meteorits") {
    found <- emNMoE(data$x, data$y, K = k, p = 1, q = 1, n_tries = 3)
    return(describe(found$stat$loglik, found$stat$tik, sqrt(found$param$sigma2)))
  }
  grouped <- peer == "grouped"
  found <- stepFlexmix(
    if (grouped) y ~ x | id else y ~ x, data = data, k = k, nrep = 3, verbose = FALSE,
    concomitant = if (grouped || k == 1) FLXPconstant() else FLXPmultinom(~x),
    control = list(minprior = 0)
  )
  describe(found@logLik, posterior(found), parameters(found)["sigma", ])
}

seconds <- system.time(capture.output(
  rows <- sapply(ks, function(k) tryCatch(fit(k), error = function(e) c(NA, 0)))
))[["elapsed"]]
write.csv(data.frame(llf = rows[1, ], sound = rows[2, ], seconds), stdout(), row.names = FALSE)
