apiVersion: apps/v1
kind: Deployment
metadata:
  name: colosight-worker
spec:
  # One for each GPU.
  replicas: 2
  # A new pod can't start until an old one has given up its GPU.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: colosight, role: worker}
  template:
    metadata:
      labels: {app: colosight, role: worker}
    spec:
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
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
        - name: worker
          image: colosight:cuda
          args: [worker]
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
          # No probe: the worker restarts its own process when that hangs.
          resources:
            requests: {cpu: "8", memory: 6Gi}
            limits: {memory: 12Gi, nvidia.com/gpu: 1}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: colosight-worker
spec:
  # Workers listen on nothing.
  podSelector:
    matchLabels: {app: colosight, role: worker}
  policyTypes: [Ingress]
