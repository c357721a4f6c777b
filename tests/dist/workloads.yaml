apiVersion: apps/v1
kind: Deployment
metadata: {name: server, labels: {cudafix: enabled}}
spec:
  template:
    spec:
      containers:
        - {name: model, image: model, env: [{name: OWN, value: kept}]}
        - {name: proxy, image: proxy}
---
apiVersion: batch/v1
kind: Job
metadata: {name: batch, labels: {cudafix: enabled}}
spec:
  template:
    spec:
      initContainers: [{name: fetch, image: fetch}]
      containers: [{name: train, image: train}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: other}
spec:
  template:
    spec:
      containers: [{name: web, image: web}]
