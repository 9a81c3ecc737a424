import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.TreeSet;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.cache.ChildData;
import org.apache.curator.framework.recipes.cache.CuratorCache;
import org.apache.curator.framework.recipes.cache.TreeCache;
import org.apache.curator.framework.recipes.leader.LeaderLatch;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.retry.RetryNTimes;
import org.apache.zookeeper.AddWatchMode;
import org.apache.zookeeper.CreateMode;
import org.apache.zookeeper.KeeperException;
import org.apache.zookeeper.Op;
import org.apache.zookeeper.OpResult;
import org.apache.zookeeper.Watcher.WatcherType;
import org.apache.zookeeper.ZooKeeper;

/** Runs Curator's recipes with three clients, spread over the servers that are its arguments. */
public class Recipes {
    static final int PATIENCE_SECONDS = 60;

    public static void main(String[] servers) {
        try {
            List<CuratorFramework> clients = new ArrayList<>();
            for (int i = 0; i < 3; i++) {
                clients.add(connect(servers[i % servers.length]));
            }
            lock(clients, connect(servers[0]));
            latch(clients.get(1), clients.get(2));
            cache(clients.get(0), clients.get(1));
            treeCache(clients.get(1), clients.get(2));
            removeWatch(clients.get(2).getZookeeperClient().getZooKeeper());
            multiRead(clients.get(1).getZookeeperClient().getZooKeeper());
            reaping(clients.get(0));
        } catch (Exception e) {
            e.printStackTrace();
            System.exit(1);
        }
        System.exit(0);
    }

    static CuratorFramework connect(String server) throws InterruptedException {
        CuratorFramework client = CuratorFrameworkFactory.newClient(server, new RetryNTimes(20, 100));
        client.start();
        client.blockUntilConnected();
        return client;
    }

    static void await(String what, Callable<Boolean> condition) throws Exception {
        long deadline = System.nanoTime() + SECONDS.toNanos(PATIENCE_SECONDS);
        while (!condition.call()) {
            if (System.nanoTime() > deadline) {
                throw new IllegalStateException("gave up waiting for " + what);
            }
            Thread.sleep(10);
        }
    }

    static void lock(List<CuratorFramework> clients, CuratorFramework leaver) throws Exception {
        clients.get(0).create().forPath("/count", "0".getBytes(UTF_8));
        ExecutorService pool = Executors.newCachedThreadPool();
        List<Future<Integer>> workers = new ArrayList<>();
        for (CuratorFramework client : clients) {
            workers.add(pool.submit(() -> increment(client, 10)));
        }
        int count = 0;
        for (Future<Integer> worker : workers) {
            count = Math.max(count, worker.get());
        }

        new InterProcessMutex(leaver, "/locks/count").acquire();
        InterProcessMutex rival = new InterProcessMutex(clients.get(1), "/locks/count");
        boolean whileHeld = rival.acquire(100, MILLISECONDS);
        leaver.close();
        boolean afterwards = rival.acquire(PATIENCE_SECONDS, SECONDS);
        rival.release();
        System.out.println("lock: " + count + " of 30 increments; a second holder got it: " + whileHeld + "; after the holder left: " + afterwards);
    }

    /** Only the lock keeps these unconditional writes from overwriting each other. */
    static int increment(CuratorFramework client, int times) throws Exception {
        InterProcessMutex mutex = new InterProcessMutex(client, "/locks/count");
        int count = 0;
        for (int i = 0; i < times; i++) {
            mutex.acquire();
            count = Integer.parseInt(new String(client.getData().forPath("/count"), UTF_8)) + 1;
            client.setData().forPath("/count", String.valueOf(count).getBytes(UTF_8));
            mutex.release();
        }
        return count;
    }

    static void latch(CuratorFramework one, CuratorFramework other) throws Exception {
        LeaderLatch a = new LeaderLatch(one, "/latch", "a");
        LeaderLatch b = new LeaderLatch(other, "/latch", "b");
        a.start();
        await("a to lead", a::hasLeadership);
        b.start();
        await("b to stand", () -> b.getOurPath() != null);
        String before = b.getLeader().getId() + " leads, b " + (b.hasLeadership() ? "too" : "does not");
        a.close();
        await("b to lead", b::hasLeadership);
        System.out.println("latch: " + before + "; then " + b.getLeader().getId() + " leads");
        b.close();
    }

    static void cache(CuratorFramework reader, CuratorFramework writer) throws Exception {
        BlockingQueue<String> events = new LinkedBlockingQueue<>();
        List<String> seen = new ArrayList<>();
        Callable<Boolean> next = () -> seen.add(events.poll(PATIENCE_SECONDS, SECONDS));
        writer.create().forPath("/cache", "one".getBytes(UTF_8));
        try (CuratorCache cache = CuratorCache.build(reader, "/cache")) {
            cache.listenable().addListener((type, before, after) -> events.add(type + " " + (after == null ? before : after).getPath()));
            cache.start();
            next.call();
            writer.create().forPath("/cache/a");
            next.call();
            writer.create().forPath("/cache/a/b");
            next.call();
            writer.setData().forPath("/cache/a/b", new byte[1]);
            next.call();
            writer.delete().forPath("/cache/a/b");
            next.call();
            System.out.println("cache: " + String.join(", ", seen));

            seen.clear();
            reader.getZookeeperClient().getZooKeeper().getTestable().closeSocket();
            writer.create().forPath("/cache/away");
            reader.checkExists().forPath("/cache"); // An idle client would notice only at its next ping.
            next.call();
            writer.setData().forPath("/cache/away", new byte[1]);
            next.call();
            System.out.println("cache after a reconnect: " + String.join(", ", seen));
        }
    }

    static void treeCache(CuratorFramework reader, CuratorFramework writer) throws Exception {
        try (TreeCache cache = new TreeCache(reader, "/tree").start()) {
            writer.create().creatingParentContainersIfNeeded().forPath("/tree/a/b", "one".getBytes(UTF_8));
            await("the first value", () -> cache.getCurrentData("/tree/a/b") != null);
            writer.setData().forPath("/tree/a/b", "two".getBytes(UTF_8));
            await("the second value", () -> cache.getCurrentData("/tree/a/b").getStat().getVersion() == 1);
            ChildData cached = cache.getCurrentData("/tree/a/b");
            System.out.println("tree cache: " + new String(cached.getData(), UTF_8));
        }
    }

    static void removeWatch(ZooKeeper client) throws Exception {
        client.addWatch("/watched", event -> { }, AddWatchMode.PERSISTENT_RECURSIVE);
        System.out.println("removing a watch: " + removeWatches(client) + ", and again: " + removeWatches(client));
    }

    static KeeperException.Code removeWatches(ZooKeeper client) throws InterruptedException {
        try {
            client.removeAllWatches("/watched", WatcherType.Any, false);
            return KeeperException.Code.OK;
        } catch (KeeperException e) {
            return e.code();
        }
    }

    static void multiRead(ZooKeeper client) throws Exception {
        List<OpResult> results = client.multi(Arrays.asList(Op.getData("/cache"), Op.getChildren("/cache"), Op.getData("/missing")));
        System.out.println("multi-read: " + new String(((OpResult.GetDataResult) results.get(0)).getData(), UTF_8)
            + ", " + new TreeSet<>(((OpResult.GetChildrenResult) results.get(1)).getChildren())
            + ", error " + ((OpResult.ErrorResult) results.get(2)).getErr());
    }

    /** The parents that the recipes made are containers. */
    static void reaping(CuratorFramework client) throws Exception {
        client.create().withTtl(50).withMode(CreateMode.PERSISTENT_WITH_TTL).forPath("/ttl");
        StringBuilder reaped = new StringBuilder("reaped:");
        for (String path : Arrays.asList("/locks", "/latch", "/ttl")) {
            await(path + " to go", () -> client.checkExists().forPath(path) == null);
            reaped.append(' ').append(path);
        }
        System.out.println(reaped);
    }
}
