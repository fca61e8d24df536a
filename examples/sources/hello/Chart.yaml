apiVersion: v2
name: hello
description: A web server and its Service
version: 1.0.0
appVersion: "1.27"
