apiVersion: apps/v1
kind: Deployment
metadata:
  name: colosight-serve
spec:
  # A site has one `serve`, which holds a lock on the data folder.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: colosight, role: serve}
  template:
    metadata:
      labels: {app: colosight, role: serve}
    spec:
      automountServiceAccountToken: false
      # Kubernetes would set COLOSIGHT_DICOM_PORT and the like, which are settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: colosight-data}}
        - {name: settings, configMap: {name: colosight}}
        - {name: tls, secret: {secretName: colosight-tls, defaultMode: 0440}}
        - {name: cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
      containers:
        - name: serve
          image: colosight:cpu
          args: [serve]
          envFrom:
            - secretRef: {name: colosight}
          env:
            - {name: COLOSIGHT_CONFIG, value: /etc/colosight/colosight.toml}
            - {name: TZ, valueFrom: {configMapKeyRef: {name: colosight, key: time-zone}}}
          volumeMounts:
            - {name: data, mountPath: /var/lib/colosight}
            - {name: settings, mountPath: /etc/colosight, readOnly: true}
            - {name: tls, mountPath: /run/tls, readOnly: true}
            - {name: cache, mountPath: /var/cache/colosight}
            - {name: tmp, mountPath: /tmp}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          ports:
            - {name: dicom, containerPort: 11112}
            - {name: https, containerPort: 8080}
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {memory: 4Gi}
          # Not /health/ready: while workers are away, captures should still be taken in.
          startupProbe: &live
            httpGet: {path: /health/live, port: https, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 30
          livenessProbe: *live
---
apiVersion: v1
kind: Service
metadata:
  name: colosight
spec:
  type: LoadBalancer
  # Keeps the caller's own address, which `callers` checks.
  externalTrafficPolicy: Local
  # The hospital's network. Without this, a cloud's balancer would be open to the internet.
  loadBalancerSourceRanges: [192.0.2.0/24]
  selector: {app: colosight, role: serve}
  ports:
    - {name: dicom, port: 11112, targetPort: dicom}
    - {name: https, port: 443, targetPort: https}
