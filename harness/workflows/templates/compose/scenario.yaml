description: A web server, and a Test of it. Replace both with your own.
family: compose
tags: [SUITE_TAG]
