services:
  web:
    image: ${WEB_IMAGE:-busybox:1.37}
    command: [busybox, httpd, -f, -p, "8080", -h, /www]
    volumes: ["./www:/www:ro"]
