# So that the benchmark and the test hosts can import DSH's parts by name.
publicHoistPattern: ['@deepseek-ai/*']
