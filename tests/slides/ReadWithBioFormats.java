import java.nio.file.Files;
import java.nio.file.Path;
import loci.common.DebugTools;
import loci.formats.ChannelSeparator;
import loci.formats.MetadataTools;
import loci.formats.meta.IMetadata;
import ome.units.UNITS;
import ome.units.quantity.Length;

/** For each file, saves level L's planes as FILE.L.raw, and prints: FILE L width height mpp. */
public class ReadWithBioFormats {
    public static void main(String[] paths) throws Exception {
        DebugTools.setRootLevel("OFF");
        for (String path : paths) {
            try (ChannelSeparator reader = new ChannelSeparator()) {
                IMetadata metadata = MetadataTools.createOMEXMLMetadata();
                reader.setMetadataStore(metadata);
                reader.setFlattenedResolutions(false);
                reader.setId(path);
                Length size = metadata.getPixelsPhysicalSizeX(0);
                Number mpp = size == null ? 0 : size.value(UNITS.MICROMETER);
                for (int level = 0; level < reader.getResolutionCount(); level++) {
                    reader.setResolution(level);
                    try (var raw = Files.newOutputStream(Path.of(path + "." + level + ".raw"))) {
                        for (int plane = 0; plane < reader.getImageCount(); plane++) {
                            raw.write(reader.openBytes(plane));
                        }
                    }
                    System.out.println(path + "\t" + level + "\t" + reader.getSizeX() + "\t"
                        + reader.getSizeY() + "\t" + mpp);
                }
            }
        }
    }
}
