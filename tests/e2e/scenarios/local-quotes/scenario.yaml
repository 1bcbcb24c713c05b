description: A local process with a mocked dependency; needs no Docker
tags: [smoke]
