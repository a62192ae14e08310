# What the embedded server runs with: these cut the time between a run's steps.
system.enableActivityEagerExecution:
  - value: true
history.transferProcessorMaxPollRPS:
  - value: 1000
