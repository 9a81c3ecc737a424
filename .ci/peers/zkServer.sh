#!/bin/bash
# The two commands of ZooKeeper's script that docker-compose.yml needs, for the stand-in image.
set -eu
case $1 in
  start-foreground)
    printf '%s\n' clientPort=2181 dataDir=/data dataLogDir=/datalog tickTime=2000 admin.enableServer=false >/tmp/zoo.cfg
    exec /opt/java/bin/java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xmx256m -cp '/opt/zookeeper/*' \
      org.apache.zookeeper.server.ZooKeeperServerMain /tmp/zoo.cfg
    ;;
  status)
    exec 3<>/dev/tcp/127.0.0.1/2181
    printf srvr >&3
    grep '^Mode: ' <&3
    ;;
  *) echo "usage: zkServer.sh start-foreground|status" >&2; exit 2 ;;
esac
