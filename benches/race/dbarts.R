# Runs each line of R that it is sent, so that the race can time dbarts from Python.
suppressMessages(library(dbarts))
commands <- file("stdin", "r")
while (length(line <- readLines(commands, 1))) {
  eval(parse(text = line))
  cat("done\n")
  flush(stdout())
}
