{{- /* What values.schema.json cannot explain, or would refuse by printing a secret. */}}

{{- if not .Values.image.repository }}
{{- fail "image.repository is not set, and rgpu publishes no images. Build deploy/images/server.Dockerfile, push it, and give its name with --set image.repository=NAME" }}
{{- end }}
{{- if regexMatch "[:@][^/]*$" .Values.image.repository }}
{{- fail "image.repository has a tag or a digest. Give that in image.tag, as TAG or TAG@DIGEST" }}
{{- end }}

{{- with .Values.identity }}
{{- if and .value .existingSecret }}
{{- fail "identity.value and identity.existingSecret are both set. Keep one" }}
{{- else if not (or .value .existingSecret) }}
{{- fail "the pool has no identity. Run `rgpud token create --state pool --tenant NAME`, and add --set-file identity.value=pool/identity, or name a Secret that has that file in identity.existingSecret" }}
{{- else if and .value (not (regexMatch `^rgpu pool identity 1\s+[0-9a-f]{64}\s*$` .value)) }}
{{- fail "identity.value is not a pool's identity. Give the file that `rgpud token create --state pool` makes, with --set-file identity.value=pool/identity" }}
{{- end }}
{{- end }}

{{- range $namespace, $token := .Values.tokens }}
{{- if not (regexMatch `^rgpu1_\S+$` (trim $token)) }}
{{- fail (printf "tokens.%s is not a token. Save what `rgpud token create` prints, and give it with --set-file tokens.%s=FILE" $namespace $namespace) }}
{{- end }}
{{- end }}

{{- range .Values.revokedTokens }}
{{- if not (regexMatch "^[0-9a-f]{16}$" .) }}
{{- fail "revokedTokens has an entry that is not an id of 16 digits. Take ids from `rgpud token list --state pool`" }}
{{- end }}
{{- end }}

{{- if eq (int .Values.port) (int .Values.metricsPort) }}
{{- fail "port and metricsPort are the same. Change one" }}
{{- end }}

{{- range .Values.extraArgs }}
{{- with regexFind "^--(listen|metrics|state|revoked-from|store|cache)(=|$)" . }}
{{- fail (printf "extraArgs has %s, which the chart sets. Use the values listenAddress, port, metricsPort, revokedTokens and hostPath" (trimSuffix "=" .)) }}
{{- end }}
{{- end }}
