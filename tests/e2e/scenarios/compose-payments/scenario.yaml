description: A payment API, with a mocked fraud check, a real account service and a mocked notifier
tags: [smoke]
