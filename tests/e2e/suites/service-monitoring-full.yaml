description: Every scenario, on main and each night
include: [service-monitoring-smoke]
selectors: {tags: [full]}
after: {compose-synthetic-burst: [compose-nginx]}
triggers:
  push: {branches: [main]}
  schedule: [{cron: "17 3 * * *"}]
