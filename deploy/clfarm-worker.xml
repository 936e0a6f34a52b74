<!-- A worker as a Windows service, for the WinSW wrapper. docs/windows.md says how to set it up. -->
<service>
  <id>clfarm-worker</id>
  <name>clfarm worker</name>
  <description>Builds OpenCL programs for a clfarm farm.</description>
  <executable>%BASE%\venv\Scripts\clfarm.exe</executable>
  <arguments>worker</arguments>
  <env name="CLFARM_CONFIG" value="%BASE%\config.toml"/>
  <env name="AWS_CONFIG_FILE" value="%BASE%\aws.ini"/>
  <priority>belownormal</priority>
  <onfailure action="restart" delay="10 sec"/>
  <!-- The worker gets Ctrl-C: it ends its compiles and hands back their jobs. -->
  <stoptimeout>45 sec</stoptimeout>
  <log mode="roll"/>
</service>
